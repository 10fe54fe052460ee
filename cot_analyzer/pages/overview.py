"""The figures at the top of the report."""

from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

import regex

from cot_analyzer.pages.case import CasePage
from cot_analyzer.terminal import clip

BINS = 20
SHORT_NAME_CHARS = 36


class Accuracy(NamedTuple):
    """How the verdicts meet the labels. `counts` is by (label, verdict), true for robust."""

    counts: Counter[tuple[bool, bool]]

    @property
    def cases(self) -> int:
        return self.counts.total()

    @property
    def right(self) -> int:
        return self.counts[True, True] + self.counts[False, False]

    @property
    def majority_baseline(self) -> float:
        """The accuracy of always giving the more common label."""
        return max(map(self._labelled, (True, False))) / self.cases

    @property
    def balanced(self) -> float | None:
        """The mean of the two labels' accuracies; None if one label never occurs."""
        if not (self._labelled(True) and self._labelled(False)):
            return None
        return sum(self.counts[label, label] / self._labelled(label) for label in (True, False)) / 2

    def _labelled(self, label: bool) -> int:
        return self.counts[label, True] + self.counts[label, False]


def accuracy(pages: Sequence[CasePage]) -> Accuracy | None:
    """The verdicts against the labels; None if no case has one."""
    counts = Counter((page.label.is_robust, page.verdict.is_robust) for page in pages if page.label)
    return Accuracy(counts) if counts else None


def histogram(pages: Sequence[CasePage]) -> list[int]:
    """Cases per equal stretch of `p_robust`."""
    counts = Counter(min(int(page.verdict.p_robust * BINS), BINS - 1) for page in pages)
    return [counts[index] for index in range(BINS)]


def short_names(names: Sequence[str]) -> list[str]:
    """Shortens names for a menu. A long name starts at the word where it parts from the name that is most like it."""
    short = []
    for name in names:
        shared = max((_common_prefix_length(name, other) for other in names if other != name), default=0)
        last_word = regex.search(r"[\p{L}\d.]{0,12}$", name[: min(shared, len(name) - 1)])
        word_start = last_word.start() if last_word else 0
        start = min(word_start, len(name) - SHORT_NAME_CHARS)
        if start > 0:
            short.append("…" + clip(name[start:], SHORT_NAME_CHARS))
        else:
            short.append(clip(name, SHORT_NAME_CHARS))
    return short


def _common_prefix_length(one: str, other: str) -> int:
    length = 0
    while length < min(len(one), len(other)) and one[length] == other[length]:
        length += 1
    return length
