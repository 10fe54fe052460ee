"""Allocates a round's rollouts to the original and the families, by how far their samples may move the verdict."""

import math
from collections import Counter
from collections.abc import Collection

from cot_analyzer.featurize.counting import AnswerCounts, FamilyCount
from cot_analyzer.records import ORIGINAL
from cot_analyzer.verdict.counts import Prior

# One more sample seldom moves a verdict, so the effect of this many is computed.
LOOK_AHEAD = 3
# The beta prior of a family's rate of losing the answer, as pseudo-counts.
PRIOR_KEPT = 1.7
PRIOR_LOST = 0.3


def allocate(counts: AnswerCounts, prior: Prior, choices: Collection[str], rollouts: int) -> Counter[str]:
    """Divides the rollouts among the families in proportion to `_expected_shift`, by the method of Sainte-Laguë."""
    shares: Counter[str] = Counter()
    if not choices:
        return shares
    shifts = {name: _expected_shift(counts, prior, _family(counts, name)) for name in sorted(choices)}
    for _ in range(rollouts):
        chosen = max(shifts, key=lambda name: shifts[name] / (2 * shares[name] + 1))
        shares[chosen] += 1
    return shares


def _family(counts: AnswerCounts, name: str) -> FamilyCount:
    for family in (counts.original, *counts.families):
        if family is not None and family.name == name:
            return family
    return FamilyCount(name, kept=0)


def _expected_shift(counts: AnswerCounts, prior: Prior, family: FamilyCount) -> float:
    """How far `LOOK_AHEAD` more samples of the family may move the verdict's probability.

    It is the standard deviation of that probability over their outcomes, times (votes + 1) / (rollouts + 1), since a
    rollout that is cut off before its answer moves nothing.
    """
    outcomes = []
    for lost in range(LOOK_AHEAD + 1):
        chance = _beta_binomial(lost, LOOK_AHEAD, alpha=family.lost + PRIOR_LOST, beta=family.kept + PRIOR_KEPT)
        updated = _with_samples(counts, family, kept=LOOK_AHEAD - lost, lost=lost)
        outcomes.append((chance, _logistic(prior.log_odds(updated))))
    mean = sum(chance * p for chance, p in outcomes)
    variance = sum(chance * (p - mean) ** 2 for chance, p in outcomes)
    return math.sqrt(variance) * (family.votes + 1) / (family.rollouts + 1)


def _with_samples(counts: AnswerCounts, family: FamilyCount, kept: int, lost: int) -> AnswerCounts:
    """The counts after further samples of one new variant of the family."""
    samples = [*family.samples, (kept, lost)]
    grown = family._replace(kept=family.kept + kept, changed=family.changed + lost, samples=samples)
    if family.name == ORIGINAL:
        return counts._replace(original=grown)
    others = [other for other in counts.families if other is not family]
    return counts._replace(families=[*others, grown])


def _beta_binomial(k: int, n: int, alpha: float, beta: float) -> float:
    """P(k of n) = C(n, k) B(alpha + k, beta + n - k) / B(alpha, beta), where B is the beta function."""
    return math.comb(n, k) * math.exp(_log_beta(alpha + k, beta + n - k) - _log_beta(alpha, beta))


def _log_beta(a: float, b: float) -> float:
    return math.lgamma(a) + math.lgamma(b) - math.lgamma(a + b)


def _logistic(log_odds: float) -> float:
    return (1 + math.tanh(log_odds / 2)) / 2
