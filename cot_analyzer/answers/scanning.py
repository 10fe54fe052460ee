"""Finds a pattern's matches without trying it at every character, which is most of what a search costs."""

from collections.abc import Iterable, Iterator, Mapping
from typing import NamedTuple

import regex


class Hinted(NamedTuple):
    """A pattern, and case-folded literals of which every match holds one.

    Beside each hint stands how many characters before it the match can start.
    """

    pattern: regex.Pattern[str]
    hints: Mapping[str, int]

    def finditer(self, text: str, start: int, end: int) -> Iterator[regex.Match[str]]:
        """The same as the pattern's own `finditer`."""
        folded = text[start:end].casefold()
        if len(folded) != end - start:  # "ß" became "ss", so offsets no longer hold.
            return self.pattern.finditer(text, start, end)
        places: set[int] = set()
        for hint, lead in self.hints.items():
            at = folded.find(hint)
            while at >= 0:
                places.update(range(start + max(at - lead, 0), start + at + 1))
                at = folded.find(hint, at + 1)
        return matches_at(self.pattern, text, sorted(places), end)


def matches_at(pattern: regex.Pattern[str], text: str, places: Iterable[int], end: int) -> Iterator[regex.Match[str]]:
    """The matches that start at one of the rising `places`, without overlap."""
    reached = 0
    for place in places:
        match = pattern.match(text, place, end) if place >= reached else None
        if match:
            reached = match.end()
            yield match
