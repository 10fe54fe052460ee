"""Text on its way to a reader."""

import regex


def printable(text: str) -> str:
    """Replaces control characters, since a user's text must not steer the terminal."""
    return regex.sub(r"[^\P{Cc}\n]", " ", text)


def clip(text: str, limit: int) -> str:
    return text if len(text) <= limit else f"{text[: limit - 1]}…"


def several(count: int, noun: str, plural: str | None = None) -> str:
    """The count and its noun: `1 case`, `2 cases`. Give `plural` if it takes more than an s, as in `cases have`."""
    return f"{count:,} {noun if count == 1 else plural or noun + 's'}"
