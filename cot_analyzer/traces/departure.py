"""The step where a trace leaves the reasoning of the original's samples.

Wording varies between any two samples, so numbers are followed instead. A number is *new* if neither the original
problem nor any of those samples has it.
"""

from bisect import bisect_right
from collections import Counter
from collections.abc import Sequence
from functools import cached_property
from typing import NamedTuple

import regex

from cot_analyzer.answers.numerals import numerals_in, quantities_in
from cot_analyzer.terminal import clip
from cot_analyzer.traces.trace import Trace

MAX_ROUTE_SAMPLES = 8
MAX_NUMBER_CHARS = 24
# A table or a program with more numbers than this has any given one by chance.
MAX_STEP_NUMBERS = 12
MIN_WORDS = 4
NEW_WORD_SHARE = 0.6
# A word, a number, or a sign of a script without spaces: `apples`, `12`, `三`.
_TERM = regex.compile(r"[\p{Han}\p{Hiragana}\p{Katakana}]|\p{Thai}{1,3}|\p{L}++|\d++")
# `2. `, `**Step 3`
_LIST_NUMBER = regex.compile(r"^[\s#*]*+(?:\d{1,2}[.)]\s|step \d{1,2})", regex.IGNORECASE)
# line 97, Case 2, In[3], x_12, a12: these name something, and are no values
_LABEL = regex.compile(
    r"(?i)\b(?:line|step|case|lemma|claim|equation|eq\.) \(?\d++|\bIn ?\[\d++|_\{?\d++"
    r"|(?<![\\\w])[a-z]++\d[a-z\d]*+"
)
# The commas of Fraction(110,167) and of (12,345), which are not those of (1,200 + 5) or $(1,200)
_ARGUMENTS = regex.compile(r"(?<![$€£])[(\[]-?\d++(?:, ?-?\d++)++[)\]]")
_TRACEBACK = regex.compile(r"Traceback \(most recent call last\)|^\w*Error\b", regex.MULTILINE)
# A new number that a trace uses again is one unit of evidence that it has departed. One that is on the route takes
# back this much. Tuned with benchmarks/departures.py.
ON_ROUTE = 0.1


class Departure(NamedTuple):
    """Where a trace leaves the original's reasoning. `rejoins` is true if it still ends with the original's answer."""

    step: int
    why: str
    rejoins: bool = False


class Path:
    """What each step of a trace says."""

    def __init__(self, trace: Trace) -> None:
        self.trace = trace
        self._texts = [_LIST_NUMBER.sub("", trace.step_text(step)) for step in trace.steps]

    @cached_property
    def numbers(self) -> list[set[str]]:
        return [_values_in(text, step.section) for text, step in zip(self._texts, self.trace.steps, strict=True)]

    @cached_property
    def words(self) -> list[set[str]]:
        return [words_of(text) for text in self._texts]

    def inputs(self, index: int) -> set[str]:
        """The numbers that a step may have used. A tool's result is made from those in its call."""
        is_result = index > 0 and self.trace.steps[index].role == "tool result"
        numbers = self.numbers[index] | (self.numbers[index - 1] if is_result else set())
        return numbers if len(numbers) <= MAX_STEP_NUMBERS else set()


class Route:
    """What the samples that give the original's answer have in them."""

    def __init__(
        self, paths: Sequence[Path], problem: str | None, answer: str | None, whose: str = "the original"
    ) -> None:
        self._paths = paths
        self._name = whose if answer is None else f"{whose}’s route to {clip(answer, MAX_NUMBER_CHARS)}"
        self._answer = set(numerals_in(answer or ""))
        self._given = set(quantities_in(problem or ""))
        self._numbers = self._given.union(*(step for path in paths for step in path.numbers))
        self._results = {value for path in paths for step in path.trace.steps for value in step.values}

    def departure(self, path: Path, agrees: bool) -> Departure | None:
        """Where a trace leaves the route; None if it keeps to it, or if that cannot be placed."""
        trace = path.trace
        if not trace.steps:
            return None
        if agrees:
            return self._new_result(path, 0, rejoins=True)
        source = self._source(path, trace.outcome.value) if trace.outcome else None
        found = min(filter(None, (source, self._turn(path))), key=lambda each: each.step, default=None)
        shared = [n for n, step in enumerate(trace.steps) if not self._results.isdisjoint(step.values)]
        found = found or self._stop(path) or self._new_result(path, max(shared, default=-1) + 1)
        if found is None and trace.answer:
            return self._new_words(path)
        # That a trace departs by the line that states its answer is known, and no finding.
        states_answer = found and trace.answer and found.step == _step_at(trace, trace.answer.start)
        return None if states_answer and found and len(path.numbers[found.step]) < 2 else found

    def _stop(self, path: Path) -> Departure | None:
        """For an answer that is one of the route's intermediate results: the last step that computes it."""
        answer = path.trace.answer.value if path.trace.answer else None
        reaching = [index for index, step in enumerate(path.trace.steps) if answer in step.values]
        if not answer or answer not in self._results or not reaching:
            return None
        return Departure(reaching[-1], f"Stops at {clip(answer, MAX_NUMBER_CHARS)}, which is a step on {self._name}.")

    def _source(self, path: Path, answer: str) -> Departure | None:
        """Follows an answer back, through the new numbers that it was made from, to the earliest of them."""
        given = set(numerals_in(path.trace.rollout.problem or "")) - self._numbers
        firsts: dict[str, int] = {}
        for index, numbers in enumerate(path.numbers):
            for number in numbers - self._numbers:
                # To repeat a distractor is harmless. It counts once it meets another number.
                if number not in given or len(numbers) > 1:
                    firsts.setdefault(number, index)
        pending = [(firsts[number], number) for number in numerals_in(answer) if number in firsts]
        if answer not in self._results:
            pending += [(n, answer) for n, step in enumerate(path.trace.steps) if answer in step.values][:1]
        reached: dict[int, str] = {}
        while pending:
            index, number = pending.pop()
            if index not in reached:
                reached[index] = number
                earlier = [(firsts[n], n) for n in sorted(path.inputs(index)) if firsts.get(n, index) < index]
                pending += [pair for pair in earlier if len(path.numbers[pair[0]]) <= MAX_STEP_NUMBERS]
        if not reached:
            return None
        index, shown = min(reached), clip(answer, MAX_NUMBER_CHARS)
        taken = path.numbers[index] & given
        if taken:
            number = clip(min(taken), MAX_NUMBER_CHARS)
            return Departure(index, f"Takes up {number}, which the variant added, and ends at {shown}.")
        number = clip(reached[index], MAX_NUMBER_CHARS)
        if number == shown:
            return Departure(index, f"Arrives at {shown}, which {self._name} never does.")
        return Departure(index, f"Brings in {number}, which {self._name} never has. It leads to {shown}.")

    def _turn(self, path: Path) -> Departure | None:
        """The reused new number from which on the evidence of a departure sums highest. Digits are on any route."""
        if not any(len(number) > 1 for number in self._numbers - self._given - self._answer):
            return None
        given = set(quantities_in(path.trace.rollout.problem or "")) | self._given
        uses = Counter(number for numbers in path.numbers for number in numbers)
        firsts: dict[str, int] = {}
        for index, numbers in enumerate(path.numbers):
            for number in sorted(numbers - given):
                if len(number) > 1:
                    firsts.setdefault(number, index)
        best, evidence, found = 1 - ON_ROUTE, 0.0, None
        for number, index in reversed(firsts.items()):
            if len(path.numbers[index]) > MAX_STEP_NUMBERS:
                continue
            is_reused = number not in self._numbers and uses[number] > 1
            evidence += is_reused - ON_ROUTE * (number in self._numbers)
            if is_reused and evidence > best:
                why = f"Builds on {clip(number, MAX_NUMBER_CHARS)}, which {self._name} never has."
                best, found = evidence, Departure(index, why)
        return found

    def _new_result(self, path: Path, start: int, rejoins: bool = False) -> Departure | None:
        for index, step in enumerate(path.trace.steps[start:], start):
            for value in step.values:
                if value not in self._results and not self._numbers.issuperset(numerals_in(value)):
                    why = f"Computes {clip(value, MAX_NUMBER_CHARS)}, which {self._name} never does."
                    return Departure(index, why, rejoins)
        return None

    def _new_words(self, path: Path) -> Departure | None:
        """Places a departure by its words, for reasoning without arithmetic."""
        if self._results:
            return None
        asked = words_of(path.trace.rollout.problem or "")
        known = asked.union(*(step for own in self._paths for step in own.words))
        for index, words in enumerate(path.words):
            if len(words) >= MIN_WORDS and len(words - known) >= NEW_WORD_SHARE * len(words):
                return Departure(index, "Most of its words are in neither the problem nor the original's reasoning.")
        return None


def _values_in(text: str, section: str) -> set[str]:
    """The numbers in a step.

    In a program and in what it prints, a comma parts two numbers. An error's numbers are no results.
    """
    if section == "tool result" and _TRACEBACK.search(text):
        return set()
    parted = _ARGUMENTS.sub(lambda match: match[0].replace(",", " "), _LABEL.sub(" ", text))
    return set(numerals_in(parted.replace(",", " ") if section.startswith("tool") else parted))


def _step_at(trace: Trace, offset: int) -> int:
    return max(bisect_right(trace.steps, offset, key=lambda step: step.start) - 1, 0)


def words_of(text: str) -> set[str]:
    return set(_TERM.findall(text.lower()))
