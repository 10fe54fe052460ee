"""How unsure the model was at each token, and which stretches of a trace that shades."""

from collections.abc import Iterator, Sequence
from typing import Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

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
    if any(rollout.logprobs is not None for rollout in rollouts):
        return "surprisal"
    return None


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

    def __init__(self, starts: NDArray[np.int64], ends: NDArray[np.int64], bits: Floats) -> None:
        is_shaded = np.isfinite(bits) & (bits >= LEVELS[0]) & (ends > starts)
        self._starts = starts[is_shaded]
        self._ends = ends[is_shaded]
        self._bits = bits[is_shaded]
        self._levels = np.searchsorted(LEVELS, self._bits, side="right")

    def within(self, start: int, end: int) -> Iterator[Shade]:
        """The shades, cut to fit that stretch of the trace's text."""
        first = self._ends.searchsorted(start, side="right")
        stop = self._starts.searchsorted(end)
        columns = [column[first:stop].tolist() for column in (self._starts, self._ends, self._levels, self._bits)]
        for token_start, token_end, level, bits in zip(*columns, strict=True):
            yield Shade(max(token_start, start), min(token_end, end), level, bits)

    def highest(self, start: int, end: int) -> Shade | None:
        """The shade with the most bits in that stretch."""
        return max(self.within(start, end), key=lambda shade: shade.bits, default=None)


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
    return Shading(trace.offsets[firsts], np.maximum.reduceat(ends, firsts), peaks)
