"""Tells a forced answer that is a guess from one that the reasoning has reached.

Made to answer early, an LLM names the same plausible number in every sample. Such answers agree, and show nothing.
"""

from collections.abc import Sequence

from cot_analyzer.answers.sameness import answer_key
from cot_analyzer.traces.trace import Trace

# A first answer that is forced within this many tokens is what the LLM says before it has thought.
EARLY_TOKENS = 1024
# What LLMs say when they have nothing to say. Reasoning also passes these values all the time.
STOCK_ANSWERS = frozenset(map(answer_key, ("0", "1", "10", "100")))


class Guesses:
    """The forced answers of a case that count as guesses.

    A guess is one of `STOCK_ANSWERS`, or the first answer of the trace or of an original, if that was forced early.
    An answer that an original finishes with is no guess. If no original finishes, the variants that do stand in.
    """

    def __init__(self, originals: Sequence[Trace], variants: Sequence[Trace]) -> None:
        early = {trace.forced[0] for trace in originals if _was_asked_early(trace)}
        finished = [trace for trace in originals if trace.answer] or [trace for trace in variants if trace.answer]
        self._finished = {trace.vote for trace in finished}
        self._shared = STOCK_ANSWERS | early

    def includes(self, answer: str | None, trace: Trace) -> bool:
        """Whether this forced answer of the trace, as a key, is a guess. Not if the trace computes or states it."""
        is_suspect = answer in self._shared or (_was_asked_early(trace) and answer == trace.forced[0])
        if answer is None or answer in self._finished or not is_suspect:
            return False
        computed = trace.computed[-1:] if answer in STOCK_ANSWERS else trace.computed
        return answer not in computed and answer not in trace.stated

    def without(self, traces: Sequence[Trace]) -> list[Trace]:
        """The traces that do not end on a guess."""
        return [trace for trace in traces if not self.is_guessing(trace)]

    def is_guessing(self, trace: Trace) -> bool:
        """Whether the trace was cut off, and its last forced answer is a guess."""
        return trace.is_forced and self.includes(trace.vote, trace)


def _was_asked_early(trace: Trace) -> bool:
    """Whether an answer was forced near the trace's start.

    An answer that is forced only at the cut is the trace's best, however early that is.
    """
    positions = sorted(forced.position for forced in trace.rollout.forced_answers)
    at_checkpoints = positions[:-1] if trace.truncated else positions
    return bool(at_checkpoints) and at_checkpoints[0] <= EARLY_TOKENS
