"""Shares a round's rollouts among the original and the families, by how much each would teach."""

import math
from collections import Counter
from collections.abc import Collection

from cot_analyzer.featurize.counting import AnswerCounts, FamilyCount
from cot_analyzer.records import ORIGINAL
from cot_analyzer.verdict.counts import Prior

# One more sample seldom moves a verdict, so the worth of several is asked.
LOOK_AHEAD = 3
# Before its own samples, a family is expected to behave as if it had these.
USUAL_KEPT, USUAL_LOST = 1.7, 0.3


def allocate(counts: AnswerCounts, prior: Prior, choices: Collection[str], rollouts: int) -> Counter[str]:
    """Shares the rollouts among the families in proportion to their worth, by the method of Sainte-Laguë."""
    worth = {name: _worth(counts, prior, name) for name in sorted(choices)}
    shares: Counter[str] = Counter()
    for _ in range(rollouts if worth else 0):
        shares[max(worth, key=lambda name: worth[name] / (2 * shares[name] + 1))] += 1
    return shares


def _worth(counts: AnswerCounts, prior: Prior, name: str) -> float:
    """The standard deviation of the probability after a few more samples of that family: how far they may move it."""
    own = next((each for each in (counts.original, *counts.families) if each and each.name == name), None)
    own = own or FamilyCount(name, 0)
    chances = [_chance(own, lost) for lost in range(LOOK_AHEAD + 1)]
    after = [_logistic(prior.log_odds(_with_more(counts, own, lost))) for lost in range(LOOK_AHEAD + 1)]
    expected = sum(chance * p for chance, p in zip(chances, after, strict=True))
    spread = math.sqrt(sum(chance * (p - expected) ** 2 for chance, p in zip(chances, after, strict=True)))
    # A family whose rollouts are mostly cut off teaches only through the others.
    return spread * (own.votes + 1) / (own.rollouts + 1)


def _chance(family: FamilyCount, lost: int) -> float:
    """That so many of the next samples lose the answer: beta-binomial."""
    keeps, loses = family.kept + USUAL_KEPT, family.lost + USUAL_LOST
    ratio = _log_beta(keeps + LOOK_AHEAD - lost, loses + lost) - _log_beta(keeps, loses)
    return math.comb(LOOK_AHEAD, lost) * math.exp(ratio)


def _with_more(counts: AnswerCounts, family: FamilyCount, lost: int) -> AnswerCounts:
    kept = LOOK_AHEAD - lost
    samples = [*family.samples, (kept, lost)]
    grown = family._replace(kept=family.kept + kept, changed=family.changed + lost, samples=samples)
    if family.name == ORIGINAL:
        return counts._replace(original=grown)
    return counts._replace(families=[*(other for other in counts.families if other is not family), grown])


def _log_beta(a: float, b: float) -> float:
    return math.lgamma(a) + math.lgamma(b) - math.lgamma(a + b)


def _logistic(log_odds: float) -> float:
    return (1 + math.tanh(log_odds / 2)) / 2
