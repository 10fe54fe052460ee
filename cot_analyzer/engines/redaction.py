"""Keeps keys out of messages, logs and stored settings."""

import json
import logging
from collections.abc import Iterable, Iterator, Mapping
from urllib.parse import quote, quote_plus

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


class Redactor(logging.Filter):
    """Replaces secrets, also where they are escaped as in a URL, in JSON or by Python. Works as a log's filter."""

    def __init__(self, secrets: Iterable[str]) -> None:
        super().__init__()
        spellings = {
            spelling
            for secret in filter(None, secrets)
            for spelling in (secret, quote(secret, safe=""), quote_plus(secret), *_escaped(secret))
        }
        self._spellings = sorted(spellings, key=len, reverse=True)

    def __call__(self, text: str) -> str:
        for spelling in self._spellings:
            text = text.replace(spelling, "***")
        return text

    def finds_key(self, text: str) -> bool:
        return any(spelling in text for spelling in self._spellings if len(spelling) >= MIN_UNMISTAKABLE_CHARS)

    def filter(self, record: logging.LogRecord) -> bool:
        record.msg, record.args = self(record.getMessage()), ()
        if record.exc_info:
            record.exc_text, record.exc_info = self(logging.Formatter().formatException(record.exc_info)), None
        return True


def _escaped(secret: str) -> tuple[str, ...]:
    in_json = json.dumps(secret)[1:-1]
    return repr(secret)[1:-1], in_json, in_json.replace("/", "\\/")
