"""What the counts of answers say: the log odds that a case is robust, from a small Bayesian model on a grid.

The original gives its answer at some rate. A family is *intact* if its own rate is at most 0.10 lower, and *broken*
if it is at least 0.25 lower. A case is robust if all its families are intact, and spurious if one is broken.

The original's rate is estimated from the original's samples alone. If variants had a say, enough departures would
make the original look noisy and so excuse each other, and one more departure could raise the probability.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from cot_analyzer.featurize.counting import AnswerCounts, FamilyCount
from cot_analyzer.records import Floats

ROBUST_DROP = 0.10
SPURIOUS_DROP = 0.25
# A broken family is one of at least so many, which is the price of picking the worst.
MIN_FAMILIES = 4
# A forced answer may yet have changed, so it counts as this much of a finished one.
FORCED_WORTH = 0.5
# The edges of the bins of the original's rate. Under one half there is no answer to keep.
_EDGES = np.array([0.5, 0.55, 0.6, 0.65, 0.7, 0.75, 0.8, 0.85, 0.9, 0.94, 0.97, 0.99, 1.0])
RATES = (_EDGES[:-1] + _EDGES[1:]) / 2
_STEPS = (np.arange(16) + 0.5) / 16
# A row per rate of the original, and a column per rate that a family may have.
_INTACT = (RATES - ROBUST_DROP)[:, None] + np.outer(np.minimum(2 * ROBUST_DROP, 1 + ROBUST_DROP - RATES), _STEPS)
_BROKEN = np.outer(RATES - SPURIOUS_DROP, _STEPS)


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
        """The log odds of robust, at even odds. One rollout gives 0, since it only says which answer is to be kept."""
        kept = lost = 0.0
        families = [self._effective(family) for family in counts.families if family.samples]
        if counts.original:
            kept, lost = (sum(column) for column in zip((0, 0), *counts.original.samples, strict=True))
            kept, lost = _discounted(counts.original, kept, lost)
        elif families:
            # One variant's rollout stands in for the original, and cannot also vouch for itself.
            best = max(range(len(families)), key=families.__getitem__)
            families[best] = (max(families[best][0] - 1, 0), families[best][1])
        seen = max(kept - 1, 0) * np.log(RATES) + lost * np.log1p(-RATES)
        if_robust, if_spurious = self._rate_priors
        weight = seen + np.logaddexp(if_robust, if_spurious)
        against = if_spurious - if_robust + self._against(families)
        robust, spurious = (_log_sum(weight - np.logaddexp(0, sign * against)) for sign in (1, -1))
        return float(robust - spurious)

    def _effective(self, family: FamilyCount) -> tuple[float, float]:
        """How many independent samples keep and lose the answer (Kish's design effect)."""
        worth = [1 / (1 + (kept + lost - 1) * self.likeness) for kept, lost in family.samples]
        kept, lost = np.array(worth) @ np.array(family.samples)
        return _discounted(family, float(kept), float(lost))

    def _against(self, families: Sequence[tuple[float, float]]) -> Floats:
        """Per rate of the original, the log likelihood ratio of spurious to robust: the mean over the families.

        Up to `MIN_FAMILIES`, each that is lacking looks like the most reassuring one, or like no evidence if none
        reassures. One that never keeps the answer adds to the sum but not to the divisor, so it dilutes no other.
        """
        if not families:
            return np.zeros(len(RATES))
        intact, broken = self._family_priors
        ratios = [_evidence(broken, _BROKEN, *each) - _evidence(intact, _INTACT, *each) for each in families]
        ratios += [np.minimum(np.min(ratios, axis=0), 0)] * (MIN_FAMILIES - len(families))
        return _log_sum(np.array(ratios).T) - math.log(max(MIN_FAMILIES, sum(kept > 0 for kept, _ in families)))

    @cached_property
    def _rate_priors(self) -> list[Floats]:
        return [np.log(rate_prior(noise)) for noise in (self.noise_if_robust, self.noise_if_spurious)]

    @cached_property
    def _family_priors(self) -> list[Floats]:
        intact = -np.abs(_INTACT - RATES[:, None]) / self.slack
        broken = np.tile(self.mildness * np.log(_STEPS), (len(RATES), 1))
        return [each - _log_sum(each)[:, None] for each in (intact, broken)]


def _discounted(family: FamilyCount, kept: float, lost: float) -> tuple[float, float]:
    """Those numbers of a family's samples, less what its forced answers lack in worth."""
    lacking = 1 - FORCED_WORTH
    return (
        kept * (1 - lacking * family.forced_kept / max(family.kept, 1)),
        lost * (1 - lacking * family.forced_lost / max(family.lost, 1)),
    )


def rate_prior(noise: float) -> Floats:
    """The chance of each of `RATES`."""
    chances: Floats = -np.diff((2 * (1 - _EDGES)) ** noise)
    return chances


def _evidence(prior: Floats, rates: Floats, kept: float, lost: float) -> Floats:
    return _log_sum(prior + kept * np.log(rates) + lost * np.log1p(-rates))


def _log_sum(logs: Floats) -> Floats:
    """The log of the sum of exponentials, along the last axis."""
    top = logs.max(axis=-1, keepdims=True)
    summed: Floats = np.log(np.exp(logs - top).sum(axis=-1)) + top[..., 0]
    return summed
