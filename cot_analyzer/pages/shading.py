"""How unsure the model was at each token, and which stretches of a trace that shades."""

from collections.abc import Iterator, Sequence
from typing import Literal, NamedTuple

import numpy as np

from cot_analyzer.featurize.uncertainty import token_entropy
from cot_analyzer.records import Floats, Rollout
from cot_analyzer.traces.trace import Trace

Measure = Literal["entropy", "surprisal"]

# In bits, where each shade begins. Over five candidates, entropy cannot pass 2.32.
LEVELS = (0.25, 0.75, 1.25, 1.75)


def measure_of(rollouts: Sequence[Rollout]) -> Measure | None:
    """One measure for a whole case, so that its traces can be compared."""
    if any(rollout.top_logprobs is not None for rollout in rollouts):
        return "entropy"
    return "surprisal" if any(rollout.logprobs is not None for rollout in rollouts) else None


def bits_of(rollout: Rollout, measure: Measure | None) -> Floats | None:
    """The measure per token, NaN where unknown. Surprisal is -log2 of the sampled token's probability."""
    if measure == "entropy":
        return None if rollout.top_logprobs is None else token_entropy(rollout.top_logprobs)
    return None if rollout.logprobs is None else -rollout.logprobs / np.log(2)


class Shade(NamedTuple):
    start: int
    end: int
    level: int
    bits: float


class Shading:
    """The tokens of a trace that reach the first level."""

    def __init__(self, starts: Sequence[int], ends: Sequence[int], bits: Floats) -> None:
        chosen = np.flatnonzero(np.isfinite(bits) & (bits >= LEVELS[0]) & (np.array(ends) > np.array(starts)))
        self._starts, self._ends, self._bits = np.array(starts)[chosen], np.array(ends)[chosen], bits[chosen]
        self._levels = np.searchsorted(LEVELS, self._bits, side="right")

    def within(self, start: int, end: int) -> Iterator[Shade]:
        """The shades, cut to fit that stretch of the trace's text."""
        part = slice(self._ends.searchsorted(start, side="right"), self._starts.searchsorted(end))
        columns = (self._starts, self._ends, self._levels, self._bits)
        for first, last, level, bits in zip(*(column[part].tolist() for column in columns), strict=True):
            yield Shade(max(first, start), min(last, end), level, bits)


def shading_of(trace: Trace, bits: Floats | None) -> Shading | None:
    """The shading of a trace; None where the tokens are unknown or do not spell the text."""
    tokens = trace.rollout.tokens
    if bits is None or tokens is None or trace.offsets is None or len(bits) != len(tokens):
        return None
    following = np.append(trace.offsets[1:], len(trace.text))
    ends = np.minimum(following, trace.offsets + np.fromiter(map(len, tokens), np.int64))
    # A character that takes several tokens is spelled by the last one, and is as unsure as the least sure of them.
    firsts = np.flatnonzero(np.diff(trace.offsets, prepend=-1))
    peaks = np.fmax.reduceat(bits, firsts)
    return Shading(trace.offsets[firsts].tolist(), np.maximum.reduceat(ends, firsts).tolist(), peaks)
