"""Entropy and confidence of one trace, as functions of its top logprobs (a row per position, best first)."""

from typing import NamedTuple

import numpy as np

from cot_analyzer.records import Floats

TOP = 5
DECAY = 0.995
HIGH_BITS = 2.0
LOW_BITS = 0.5
MIN_SCORE = 1e-9
WINDOW = 2048
# A trace shorter than that gets a window of this share of its length.
SHORT_WINDOW_SHARE = 0.25


def token_entropy(top: Floats) -> Floats:
    """-Σ p·log2 p over the top five candidates, not renormalised. NaN at a position without any."""
    # A copy with a row per rank: numpy is slow along rows as short as five.
    best = np.ascontiguousarray(top[:, :TOP].T)
    known = np.isfinite(best)
    logs = best if known.all() else np.where(known, best, 0.0)
    return np.where(known[0], 0.0 - (np.exp(logs) * logs).sum(axis=0) / np.log(2), np.nan)


class FiveParts(NamedTuple):
    """The parts of the entropy score from Pawan Mali's AIMO 3 write-up."""

    mean: float
    recent: float
    std: float
    high_share: float
    calm_run: float

    @property
    def score(self) -> float:
        return 0.3 * self.mean + 0.4 * self.recent + 0.2 * self.std + 0.9 * self.high_share - 0.1 * self.calm_run

    @property
    def weight(self) -> float:
        """What the trace's vote counts for."""
        return 1 / max(self.score, MIN_SCORE)


def five_parts(entropy: Floats) -> FiveParts:
    """Positions without an entropy are passed over. At least one must have one."""
    bits = entropy[~np.isnan(entropy)]
    n = len(bits)
    breaks = np.flatnonzero(np.concatenate(([True], bits >= LOW_BITS, [True])))
    return FiveParts(
        mean=float(bits.mean()),
        recent=float(np.average(bits, weights=DECAY ** np.arange(n - 1, -1, -1))),
        std=float(bits.std()),
        high_share=float((bits > HIGH_BITS).mean()),
        calm_run=float(np.diff(breaks).max() - 1) / n,
    )


class Confidence(NamedTuple):
    """DeepConf's window confidences (Fu et al., 2025): the lowest, the mean of the lowest tenth, the last."""

    lowest: float
    bottom: float
    tail: float


def window_confidence(top: Floats) -> Confidence:
    """The confidences of a trace.

    A token's confidence is minus the mean of its candidates' logprobs, masked ones left out.
    """
    tokens = -np.einsum("ij->i", top) / top.shape[1]
    if not np.isfinite(tokens).all():
        known = np.isfinite(top)
        counts = known.sum(axis=1)
        tokens = -np.where(known, top, 0.0).sum(axis=1)[counts > 0] / counts[counts > 0]
    size = WINDOW if len(tokens) >= WINDOW else max(1, int(len(tokens) * SHORT_WINDOW_SHARE))
    totals = np.concatenate(([0.0], np.cumsum(tokens)))
    windows = (totals[size:] - totals[:-size]) / size
    tenth = max(1, len(windows) // 10)
    bottom = np.partition(windows, tenth - 1)[:tenth]
    return Confidence(lowest=float(bottom.min()), bottom=float(bottom.mean()), tail=float(windows[-1]))


def trend(values: Floats) -> tuple[float, float]:
    """Slope (change from start to end) and r² of a straight line. r² is NaN for a flat series."""
    if len(values) < 3:
        return np.nan, np.nan
    position = np.linspace(-0.5, 0.5, len(values))
    centred = values - values.mean()
    slope = float((position * centred).sum() / (position**2).sum())
    total = float((centred**2).sum())
    explained = slope**2 * float((position**2).sum())
    r_squared = explained / total if total > 1e-18 else np.nan
    return slope, r_squared


def resample(values: Floats, points: int) -> Floats:
    """The mean of each of `points` equal stretches. A position on a border counts for both in part."""
    totals = np.concatenate(([0.0], np.cumsum(values)))
    borders = np.interp(np.linspace(0, len(values), points + 1), np.arange(len(totals)), totals)
    return np.diff(borders) * points / len(values)
