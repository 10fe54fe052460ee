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
        original_text = next((r.problem for r in ordered if r.is_original and r.problem), None)
        variants = [Trace(r, original_text) for r in ordered if not r.is_original and r.keeps_answer]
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
        written = _with_text(self.originals)
        return [trace for trace in written if trace.shows_thinking] or written

    @cached_property
    def comparable(self) -> tuple[list[Trace], list[Trace]]:
        """Originals and variants whose texts can be compared; both empty if either is.

        Some APIs return the thinking of some rollouts only. Then all are cut down to their final replies.
        """
        originals = self.readable
        variants = _with_text(self.variants)
        # Without markers, a trace that was cut off may have been thinking still, so it proves nothing.
        shows_thinking = {trace.shows_thinking for trace in originals + variants if not trace.truncated}
        if len(shows_thinking) > 1:
            originals = _with_text(map(reply_only, self.originals))
            variants = _with_text(map(reply_only, self.variants))
        return (originals, variants) if originals and variants else ([], [])

    def new_numbers(self, trace: Trace) -> set[str]:
        """The numbers that the trace writes and the original problem does not give."""
        return set(trace.numerals) - self._given_numbers

    @cached_property
    def _given_numbers(self) -> set[str]:
        return set(numerals_in(self.problem or ""))


def _with_text(traces: Iterable[Trace]) -> list[Trace]:
    return [trace for trace in traces if trace.text.strip()]


def reply_only(trace: Trace) -> Trace:
    reply = "".join(trace.text[s.body : s.body_end] for s in trace.sections if s.type == "final")
    bare = replace(trace.rollout, text=reply, reasoning=None, tokens=None, starts_in_thinking=False)
    return Trace(bare)
