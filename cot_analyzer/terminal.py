"""Text on its way to a reader."""

import regex


def printable(text: str) -> str:
    """Replaces control characters, since a user's text must not steer the terminal."""
    return regex.sub(r"[^\P{Cc}\n]", " ", text)


def clip(text: str, limit: int) -> str:
    return text if len(text) <= limit else f"{text[: limit - 1]}…"


def several(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"
