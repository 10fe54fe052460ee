"""Which gold answer each rollout of a case is graded against, and its grade."""

from collections.abc import Sequence

from cot_analyzer.answers.grading import SymbolicComparer, is_correct
from cot_analyzer.records import Rollout
from cot_analyzer.traces.trace import Trace


def golds(rollouts: Sequence[Rollout]) -> list[str | None]:
    """Each rollout's gold. One that keeps the answer and has none takes the original's."""
    shared = next((r.gold for r in rollouts if r.is_original and r.gold is not None), None)
    return [gold_for(rollout, shared) for rollout in rollouts]


def gold_for(rollout: Rollout, originals_gold: str | None) -> str | None:
    return originals_gold if rollout.gold is None and rollout.keeps_answer else rollout.gold


def grades(rollouts: Sequence[Rollout], symbolic: SymbolicComparer | None) -> list[bool | None]:
    """Whether each rollout is right, or None if it has no gold."""
    return [
        None if gold is None else is_correct(Trace(rollout).answer, gold, symbolic)
        for rollout, gold in zip(rollouts, golds(rollouts), strict=True)
    ]
