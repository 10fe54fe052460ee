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
        is_bare_host = parts.port is None and "@" not in parts.netloc
        is_valid = is_bare_host or "@" not in parts.path + parts.query + parts.fragment
    except ValueError:
        is_valid = False
    if not is_valid:
        raise UserError("--url is not a valid address. Check its port, and percent-encode a password in it.")
    if parts.scheme not in ("http", "https") or not parts.hostname:
        raise UserError("--url must start with http:// or https://, as in http://127.0.0.1:8000/v1.")
    name = parts.netloc.rpartition("@")[2]
    query = dict(parse_qsl(parts.query, keep_blank_values=True))
    secrets = []
    for parameter, value in query.items():
        candidate = value or parameter
        # Any value may be the key, but blanking `1` of `version=1` everywhere would garble messages.
        if "key" in parameter.lower() or is_secret(parameter) or len(candidate) >= MIN_KEY_CHARS:
            secrets.append(candidate)
    headers = {}
    if parts.username or parts.password:
        user, password = unquote(parts.username or ""), unquote(parts.password or "")
        basic = b64encode(f"{user}:{password}".encode()).decode()
        headers["Authorization"] = f"Basic {basic}"
        secrets += [password or user, basic]
    path = parts.path.rstrip("/") or "/v1"
    return Address(name=name, base=f"{parts.scheme}://{name}{path}", headers=headers, query=query, secrets=secrets)
