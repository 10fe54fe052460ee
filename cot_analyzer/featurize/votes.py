"""Weighs the attempts at a problem, and elects an answer."""

from collections.abc import Iterable
from typing import NamedTuple

from cot_analyzer.featurize.uncertainty import five_parts, token_entropy, window_confidence
from cot_analyzer.traces.trace import Trace

METHODS = ("entropy", "majority", "tail", "bottom10")


class Candidate(NamedTuple):
    key: str
    votes: int
    weight: float


def weights(trace: Trace) -> dict[str, float]:
    """The trace's weight under each method that its logprobs allow."""
    top = trace.rollout.top_logprobs
    if top is None:
        return {"majority": 1.0}
    confidence = window_confidence(top)
    entropy = five_parts(token_entropy(top)).weight
    return {"entropy": entropy, "majority": 1.0, "tail": confidence.tail, "bottom10": confidence.bottom}


def elect(ballots: Iterable[tuple[str, float]]) -> list[Candidate]:
    """Heaviest answer first. A tie goes to the one with more votes, then to the one given first."""
    cast: dict[str, list[float]] = {}
    for key, weight in ballots:
        cast.setdefault(key, []).append(weight)
    candidates = [Candidate(key, len(each), sum(each)) for key, each in cast.items()]
    return sorted(candidates, key=lambda entry: (-entry.weight, -entry.votes))
