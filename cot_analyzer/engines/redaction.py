"""Keeps keys out of messages, logs and stored settings."""

import json
from collections.abc import Iterable, Iterator, Mapping

import regex

# A shorter key, such as EMPTY or 12345678, may be in a trace by chance.
MIN_UNMISTAKABLE_CHARS = 16
_SECRET_NAME = regex.compile(r"(?i)^(?:hf_|auth_|access_|session_)?token$|api_?key|access_key|secret|password")


def is_secret(name: object) -> bool:
    """Whether a setting of this name holds a key."""
    return bool(_SECRET_NAME.search(str(name)))


def secrets_in(settings: Mapping[str, object]) -> Iterator[str]:
    for name, value in settings.items():
        if isinstance(value, Mapping):
            yield from secrets_in(value)
        elif isinstance(value, str) and is_secret(name):
            yield value


class Redactor:
    """Replaces secrets, also where any of their characters is escaped as in a URL, in JSON or by Python."""

    def __init__(self, secrets: Iterable[str]) -> None:
        longest_first = sorted(filter(None, secrets), key=len, reverse=True)
        self._patterns = {secret: regex.compile("".join(map(_spellings, secret))) for secret in longest_first}

    def __call__(self, text: str) -> str:
        for pattern in self._patterns.values():
            text = pattern.sub("***", text)
        return text

    def finds_key(self, text: str) -> bool:
        keys = (pattern for secret, pattern in self._patterns.items() if len(secret) >= MIN_UNMISTAKABLE_CHARS)
        return any(pattern.search(text) for pattern in keys)


def _spellings(char: str) -> str:
    """A pattern for the character, such as `/`, `\\/` or `%2F`."""
    if char.isascii() and char.isalnum():
        return char
    in_url = "".join(f"%{byte:02x}" for byte in char.encode(errors="replace"))
    spellings = {char, f"\\{char}", json.dumps(char)[1:-1], repr(char)[1:-1]}
    if char == " ":
        spellings.add("+")
    longest_first = sorted(spellings, key=len, reverse=True)
    alternatives = "|".join(map(regex.escape, longest_first))
    return f"(?:{alternatives}|(?i:{in_url}))"
