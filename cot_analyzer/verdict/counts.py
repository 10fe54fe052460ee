"""What the counts of answers say: the log odds that a case is robust, from a small Bayesian model on a grid.

The original gives its answer at some rate. A family is *intact* if its own rate is at most 0.10 lower, and *broken*
if it is at least 0.25 lower. A case is robust if all its families are intact, and spurious if one is broken.

The original's rate is estimated from the original's samples alone. If variants had a say, enough departures would
make the original look noisy, and one more departure could raise the probability.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from cot_analyzer.featurize.counting import AnswerCounts, FamilyCount
from cot_analyzer.records import Floats

ROBUST_DROP = 0.10
SPURIOUS_DROP = 0.25
# A broken family is one of at least so many, which is the price of picking the worst.
MIN_FAMILIES = 4
# A forced answer may yet have changed, so it has this weight beside a finished one.
FORCED_WEIGHT = 0.5
# The edges of the bins of the original's rate. Under one half there is no answer to keep.
_EDGES = np.array([0.5, 0.55, 0.6, 0.65, 0.7, 0.75, 0.8, 0.85, 0.9, 0.94, 0.97, 0.99, 1.0])
RATES = (_EDGES[:-1] + _EDGES[1:]) / 2
_STEPS = (np.arange(16) + 0.5) / 16
# A row per rate of the original, and a column per rate that a family may have.
_INTACT = (RATES - ROBUST_DROP)[:, None] + np.outer(np.minimum(2 * ROBUST_DROP, 1 + ROBUST_DROP - RATES), _STEPS)
_BROKEN = np.outer(RATES - SPURIOUS_DROP, _STEPS)


class Samples(NamedTuple):
    """How many independent samples keep the answer, and how many lose it."""

    kept: float
    lost: float

    def without_one_kept(self) -> "Samples":
        """Leaves out the sample that defines the answer to keep, since that one is no evidence."""
        return Samples(max(self.kept - 1, 0), self.lost)


@dataclass(frozen=True)
class Prior:
    """How often robust and spurious cases lose their answer. The defaults come from `make prior`.

    `noise_if_robust` and `noise_if_spurious`: the original loses its own answer at a rate of 0.5 × u^(1 / noise),
    for a uniform u. `slack`: how far an intact family's rate usually lies from the original's. `mildness`: a broken
    family keeps the share x of the most that it could with a density of x^mildness. `likeness`: the correlation of
    two samples of one variant.
    """

    noise_if_robust: float = 0.053
    noise_if_spurious: float = 0.302
    slack: float = 0.028
    mildness: float = 0.8
    likeness: float = 0.05

    @property
    def is_sound(self) -> bool:
        positive = (self.noise_if_robust, self.noise_if_spurious, self.slack, self.mildness + 1)
        return all(1e-3 <= value <= 20 for value in positive) and 0 <= self.likeness <= 1

    def log_odds(self, counts: AnswerCounts) -> float:
        """The log odds of robust, at even odds. One rollout gives 0, since it only says which answer is to be kept.

        P(robust) = Σ over the original's rates r of P(r | the original's samples) × P(robust | r, the families).
        """
        original = Samples(0.0, 0.0)
        families = [self._effective_samples(family) for family in counts.families if family.samples]
        if counts.original:
            kept = sum(kept for kept, _ in counts.original.samples)
            lost = sum(lost for _, lost in counts.original.samples)
            original = _weigh_forced(counts.original, kept, lost)
        elif families:
            best = families.index(max(families))
            families[best] = families[best].without_one_kept()
        original = original.without_one_kept()

        if_robust, if_spurious = self._rate_priors
        log_likelihood = original.kept * np.log(RATES) + original.lost * np.log1p(-RATES)
        rate_posterior = log_likelihood + np.logaddexp(if_robust, if_spurious)
        spurious_odds = if_spurious - if_robust + self._log_likelihood_ratio(families)
        robust = _log_sum(rate_posterior - np.logaddexp(0, spurious_odds))
        spurious = _log_sum(rate_posterior - np.logaddexp(0, -spurious_odds))
        return float(robust - spurious)

    def _effective_samples(self, family: FamilyCount) -> Samples:
        """By Kish's design effect, each of a variant's n samples has the weight 1 / (1 + (n - 1) × likeness)."""
        weights = [1 / (1 + (kept + lost - 1) * self.likeness) for kept, lost in family.samples]
        kept, lost = np.array(weights) @ np.array(family.samples)
        return _weigh_forced(family, float(kept), float(lost))

    def _log_likelihood_ratio(self, families: Sequence[Samples]) -> Floats:
        """Per rate of the original, the log likelihood ratio of spurious to robust: log(Σ L / n).

        A family's L is P(its samples | broken) / P(its samples | intact).
        The families are padded to `MIN_FAMILIES` with L = min(1, the smallest L). n is the number of families that kept
        the answer at least once, or `MIN_FAMILIES` if that is more, so adding a broken family never lowers the ratio.
        """
        if not families:
            return np.zeros(len(RATES))
        intact, broken = self._family_priors
        ratios = [_log_marginal(broken, _BROKEN, each) - _log_marginal(intact, _INTACT, each) for each in families]
        padding = np.minimum(np.min(ratios, axis=0), 0)
        ratios += [padding] * (MIN_FAMILIES - len(families))
        divisor = max(MIN_FAMILIES, sum(family.kept > 0 for family in families))
        return _log_sum(np.array(ratios).T) - math.log(divisor)

    @cached_property
    def _rate_priors(self) -> list[Floats]:
        return [np.log(rate_prior(noise)) for noise in (self.noise_if_robust, self.noise_if_spurious)]

    @cached_property
    def _family_priors(self) -> list[Floats]:
        intact = -np.abs(_INTACT - RATES[:, None]) / self.slack
        broken = np.tile(self.mildness * np.log(_STEPS), (len(RATES), 1))
        return [each - _log_sum(each)[:, None] for each in (intact, broken)]


def _weigh_forced(family: FamilyCount, kept: float, lost: float) -> Samples:
    """Those numbers of a family's samples, with its forced answers at `FORCED_WEIGHT`."""
    discount = 1 - FORCED_WEIGHT
    return Samples(
        kept=kept * (1 - discount * family.forced_kept / max(family.kept, 1)),
        lost=lost * (1 - discount * family.forced_lost / max(family.lost, 1)),
    )


def rate_prior(noise: float) -> Floats:
    """The chance of each of `RATES`."""
    chances: Floats = -np.diff((2 * (1 - _EDGES)) ** noise)
    return chances


def _log_marginal(prior: Floats, rates: Floats, samples: Samples) -> Floats:
    """The log likelihood of the samples, averaged over a family's possible rates."""
    return _log_sum(prior + samples.kept * np.log(rates) + samples.lost * np.log1p(-rates))


def _log_sum(logs: Floats) -> Floats:
    """The log of the sum of exponentials, along the last axis."""
    top = logs.max(axis=-1, keepdims=True)
    summed: Floats = np.log(np.exp(logs - top).sum(axis=-1)) + top[..., 0]
    return summed
