"""Finds a pattern's matches without trying it at every character, which is most of what a search costs."""

from collections.abc import Iterable, Iterator, Mapping
from typing import NamedTuple

import regex


class PrefilteredPattern(NamedTuple):
    """A pattern that is tried only near its `hints`: case-folded literals, of which every match contains one.

    Each hint maps to the number of characters before it at which the match can start.
    """

    pattern: regex.Pattern[str]
    hints: Mapping[str, int]

    def finditer(self, text: str, start: int, end: int) -> Iterator[regex.Match[str]]:
        """The same as the pattern's own `finditer`."""
        folded = text[start:end].casefold()
        if len(folded) != end - start:  # "ß" became "ss", so offsets no longer hold.
            return self.pattern.finditer(text, start, end)
        offsets: set[int] = set()
        for hint, lead in self.hints.items():
            at = folded.find(hint)
            while at >= 0:
                offsets.update(range(start + max(at - lead, 0), start + at + 1))
                at = folded.find(hint, at + 1)
        return matches_at(self.pattern, text, sorted(offsets), end)


def matches_at(pattern: regex.Pattern[str], text: str, offsets: Iterable[int], end: int) -> Iterator[regex.Match[str]]:
    """The matches that start at one of the ascending `offsets`, without overlap."""
    reached = 0
    for offset in offsets:
        if offset < reached:
            continue
        match = pattern.match(text, offset, end)
        if match:
            reached = match.end()
            yield match
