"""The traces of a case, sorted into what features compare."""

from collections.abc import Iterable
from dataclasses import replace
from functools import cached_property

from cot_analyzer.answers.numerals import numerals_in
from cot_analyzer.featurize.guesses import Guesses
from cot_analyzer.records import Rollout
from cot_analyzer.traces.trace import Trace


class Case:
    """The parsed rollouts of one case.

    Gold is removed here, so that no feature can read it, and the order of the rollouts does not matter.

    A variant with another answer is left out. In a case without an original, the variants stand in for
    its samples, and nothing is computed across perturbations.
    """

    def __init__(self, rollouts: Iterable[Rollout]) -> None:
        ordered = sorted((replace(r, gold=None) for r in rollouts), key=lambda r: (r.slot, r.text))
        self.key = ordered[0].key
        originals = [Trace(r) for r in ordered if r.is_original]
        asked = next((r.problem for r in ordered if r.is_original and r.problem), None)
        variants = [Trace(r, asked) for r in ordered if not r.is_original and r.keeps_answer]
        self.has_original = bool(originals)
        self.originals = originals or variants or [Trace(ordered[0])]
        self.variants = variants if originals else []
        self.problem = next((t.rollout.problem for t in self.originals if t.rollout.problem), None)

    @property
    def probes(self) -> list[Trace]:
        return self.originals + self.variants

    @cached_property
    def guesses(self) -> Guesses:
        return Guesses(self.originals, self.variants)

    @cached_property
    def readable(self) -> list[Trace]:
        """The originals whose text is measured: those that show their thinking, if any do."""
        written = [trace for trace in self.originals if trace.text.strip()]
        return [trace for trace in written if trace.shows_thinking] or written

    @cached_property
    def alike(self) -> tuple[list[Trace], list[Trace]]:
        """Originals and variants whose texts can be compared; both empty if either is.

        Some APIs return the thinking of some rollouts only. Then all are cut down to their final replies.
        """
        sides = [self.readable, [trace for trace in self.variants if trace.text.strip()]]
        # Without markers, a trace that was cut off may have been thinking still, so it proves nothing.
        if len({t.shows_thinking for side in sides for t in side if not t.truncated}) > 1:
            sides = [[reply_only(trace) for trace in side] for side in (self.originals, self.variants)]
            sides = [[trace for trace in side if trace.text.strip()] for side in sides]
        return (sides[0], sides[1]) if all(sides) else ([], [])

    def new_numbers(self, trace: Trace) -> set[str]:
        """The numbers that the trace writes and the original problem does not give."""
        return set(trace.numerals) - self._given_numbers

    @cached_property
    def _given_numbers(self) -> set[str]:
        return set(numerals_in(self.problem or ""))


def reply_only(trace: Trace) -> Trace:
    reply = "".join(trace.text[s.body : s.body_end] for s in trace.sections if s.kind == "final")
    bare = replace(trace.rollout, text=reply, reasoning=None, tokens=None, starts_in_thinking=False)
    return Trace(bare)
