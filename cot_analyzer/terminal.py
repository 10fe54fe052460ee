"""Text on its way to a terminal."""

import regex


def printable(text: str) -> str:
    """A user's text must not steer the terminal."""
    return regex.sub(r"[^\P{Cc}\n]", " ", text)
