"""The mean of a figure per problem, with an interval that takes each cluster of problems as one draw."""

import math
from collections.abc import Hashable, Sequence
from typing import NamedTuple

import numpy as np
from scipy.optimize import brentq
from scipy.special import betaincinv, stdtrit

ALPHA = 0.05
POWER = 0.8
MIN_CLUSTERS = 3
MIN_P = 1e-12
# A rare problem may be unaffected, to within the threshold of a robust one, or lose everything. Either LLM may have it.
OF_A_DROP = (-0.1, 1.0)
OF_A_DIFFERENCE = (-1.0, 1.0)


class Estimate(NamedTuple):
    """A mean over clustered values. `error` is the jackknife's standard error, and `lean` the skewness of the mean.

    `clusters` is Kish's effective number, which is lower than their count where they differ in size. `extremes`
    are the values that rare problems could have, though none was drawn.
    """

    mean: float
    error: float
    lean: float
    clusters: float
    extremes: tuple[float, float] | None

    def reach(self, side: int, alpha: float = ALPHA) -> float:
        """How far the interval goes above (1) or below (-1) the mean.

        Student's interval is too short where a few problems hold all of the effect. So the side that the data are
        skewed to gets Johnson's correction, and each side reaches at least as far as undrawn problems could pull
        the mean.
        """
        if math.isinf(self.error):
            return math.inf
        t = float(stdtrit(self.clusters - 1, 1 - alpha / 2))
        z = float(stdtrit(math.inf, 1 - alpha / 2))
        reach = self.error * (t + max(side * self.lean, 0) * (2 * z**2 + 1) / 6)
        if self.extremes is None:
            return reach
        return max(reach, self._undrawn(alpha) * side * (self.extremes[side > 0] - self.mean))

    def _undrawn(self, alpha: float) -> float:
        """The share of clusters of which none may have been drawn: Jeffreys' limit for none in so many."""
        return float(betaincinv(0.5, self.clusters + 0.5, 1 - alpha / 2))

    def interval(self, limit: float = math.inf) -> tuple[float, float]:
        """The 95% interval, within ±`limit`."""
        return max(self.mean - self.reach(-1), -limit), min(self.mean + self.reach(1), limit)

    @property
    def p_value(self) -> float:
        """The lowest two-sided level at which the interval leaves zero out."""

        def clearance(log_alpha: float) -> float:
            return abs(self.mean) - self.reach(-1 if self.mean > 0 else 1, math.exp(log_alpha))

        if clearance(0) <= 0:
            return 1.0
        return MIN_P if clearance(math.log(MIN_P)) > 0 else math.exp(brentq(clearance, math.log(MIN_P), 0))

    def smallest_detectable(self, alpha: float = ALPHA) -> float:
        """The true mean that data as scattered as these would show four times in five.

        It is never less than the share of problems that could lose everything unseen.
        """
        if math.isinf(self.error):
            return math.inf
        by_scatter = float(stdtrit(self.clusters - 1, 1 - alpha / 2) + stdtrit(self.clusters - 1, POWER)) * self.error
        return max(by_scatter, self._undrawn(alpha))


def estimate(
    values: Sequence[float], clusters: Sequence[Hashable], extremes: tuple[float, float] | None = OF_A_DROP
) -> Estimate:
    """The mean and its uncertainty.

    Each value counts alike. With fewer than three clusters the interval has no ends.
    """
    numbers: dict[Hashable, int] = {}
    index = np.array([numbers.setdefault(cluster, len(numbers)) for cluster in clusters])
    sums, sizes = np.bincount(index, weights=values), np.bincount(index)
    mean, count = math.fsum(values) / len(values), len(numbers)
    effective = float(sizes.sum() ** 2 / (sizes**2).sum())
    if count < MIN_CLUSTERS:
        return Estimate(mean, math.inf, 0.0, effective, extremes)
    pulls = mean - (sums.sum() - sums) / (sizes.sum() - sizes)
    spread = float((pulls**2).sum())
    lean = float((pulls**3).sum()) / spread**1.5 if spread > 1e-20 else 0.0
    return Estimate(mean, math.sqrt(spread * (count - 1) / count), lean, max(effective, 2.0), extremes)


def holm(p_values: Sequence[float]) -> list[float]:
    """Holm's p-values: the chance of any false finding among them is at most the level."""
    order = np.argsort(p_values, kind="stable")
    adjusted = np.empty(len(order))
    adjusted[order] = np.maximum.accumulate(np.array(p_values)[order] * np.arange(len(order), 0, -1))
    return [min(float(p), 1.0) for p in adjusted]
