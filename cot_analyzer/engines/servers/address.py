"""Takes the credentials out of a server's address, so that what is left can be shown."""

import os
from base64 import b64encode
from typing import NamedTuple
from urllib.parse import parse_qsl, unquote, urlsplit

from cot_analyzer.engines.redaction import is_secret
from cot_analyzer.errors import UserError

MIN_KEY_CHARS = 6


class Address(NamedTuple):
    name: str
    base: str
    headers: dict[str, str]
    query: dict[str, str]
    secrets: list[str]


def api_key() -> str:
    """The key from the environment, or empty. One that was read from a file often ends in a line break."""
    key = os.environ.get("OPENAI_API_KEY", "").strip()
    if not (key.isascii() and key.isprintable()):
        raise UserError("OPENAI_API_KEY holds a character that no key has. Set it again.")
    return key


def parse_address(url: str) -> Address:
    """Splits a server's URL.

    `user:password@` becomes basic authentication, and a query goes with every request. Errors never quote `url`.
    """
    try:
        parts = urlsplit(url)
        # With a bare `/`, `?` or `#` in a password, its start would be taken for the port.
        sound = (parts.port is None and "@" not in parts.netloc) or "@" not in parts.path + parts.query + parts.fragment
    except ValueError:
        sound = False
    if not sound:
        raise UserError("--url is not a valid address. Check its port, and percent-encode a password in it.")
    if parts.scheme not in ("http", "https") or not parts.hostname:
        raise UserError("--url must start with http:// or https://, as in http://127.0.0.1:8000/v1.")
    name, query = parts.netloc.rpartition("@")[2], dict(parse_qsl(parts.query, keep_blank_values=True))
    # Any value may be the key, but blanking `1` of `version=1` everywhere would garble messages.
    secrets = [v or k for k, v in query.items() if "key" in k.lower() or is_secret(k) or len(v or k) >= MIN_KEY_CHARS]
    headers = {}
    if parts.username or parts.password:
        user, password = unquote(parts.username or ""), unquote(parts.password or "")
        basic = b64encode(f"{user}:{password}".encode()).decode()
        headers["Authorization"] = f"Basic {basic}"
        secrets += [password or user, basic]
    return Address(name, f"{parts.scheme}://{name}{parts.path.rstrip('/') or '/v1'}", headers, query, secrets)
