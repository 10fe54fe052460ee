"""Sets the rollouts of one case's variants against those of its original."""

import math
from collections import Counter
from collections.abc import Sequence
from itertools import combinations, product
from statistics import fmean
from typing import NamedTuple

import numpy as np

from cot_analyzer.analysis.symbolic import math_verify
from cot_analyzer.answers.grading import is_correct
from cot_analyzer.answers.numerals import numerals_in
from cot_analyzer.featurize.case import reply_only
from cot_analyzer.featurize.counting import casts_vote
from cot_analyzer.featurize.uncertainty import token_entropy
from cot_analyzer.records import CaseKey, Rollout
from cot_analyzer.traces.gold import golds
from cot_analyzer.traces.trace import Trace

ACCURACY = "accuracy"
AGREEMENT = "agreement"
MEASURES = (ACCURACY, AGREEMENT)
# Drift takes time in proportion to the samples of the original that each trace is set against.
MAX_DRIFT_SAMPLES = 8


class Count(NamedTuple):
    hits: int
    tries: int


class Rates(NamedTuple):
    """How often the original and the variants hit.

    The `original` rate is None without an original. The counts are plain ones, for people to read.

    `sample` is the (variant, sample) of a miss in the variant that misses most, and `instead` the commonest miss.
    `answer` is what hits give, unless variants have answers of their own.
    """

    original: float | None
    perturbed: float
    original_count: Count
    perturbed_count: Count
    answer: str | None
    instead: str | None
    sample: tuple[str, int] | None
    text: str | None


class Contrast(NamedTuple):
    """One case under one family, or under one `variant` of it. `shifts` holds those that are known."""

    key: CaseKey
    cluster: str
    family: str
    variant: str | None
    rates: dict[str, Rates]
    shifts: dict[str, float]
    rollouts: int
    cut_off: int


class _Graded(NamedTuple):
    trace: Trace
    correct: bool | None
    numbers: set[str]
    entropy: float | None


def contrasts_of(rollouts: Sequence[Rollout], by_variant: bool = False) -> list[Contrast]:
    ordered = sorted(rollouts, key=lambda rollout: (rollout.slot, rollout.text))
    asked = next((r.problem for r in ordered if r.is_original and r.problem), None)
    originals: list[_Graded] = []
    parts: dict[tuple[str, str | None], list[_Graded]] = {}
    for rollout, gold in zip(ordered, golds(ordered), strict=True):
        if rollout.is_original:
            originals.append(_graded(Trace(rollout), gold))
        else:
            name = rollout.perturbation, rollout.variant if by_variant else None
            parts.setdefault(name, []).append(_graded(Trace(rollout, asked), gold))
    key = ordered[0].key
    cluster = next((f"group {r.group}" for r in ordered if r.group), f"problem {key.problem_id}")
    found = []
    for (family, variant), own in parts.items():
        measured = {ACCURACY: _accuracy(originals, own), AGREEMENT: _agreement(originals, own)}
        rates = {measure: each for measure, each in measured.items() if each}
        cut_off = sum(each.trace.truncated for each in own)
        found.append(Contrast(key, cluster, family, variant, rates, _shifts(originals, own), len(own), cut_off))
    return found


def _graded(trace: Trace, gold: str | None) -> _Graded:
    top = trace.rollout.top_logprobs
    bits = np.empty(0) if top is None else token_entropy(top)
    return _Graded(
        trace=trace,
        correct=None if gold is None else is_correct(trace.answer, gold, math_verify),
        numbers=set(trace.numerals) - set(numerals_in(trace.rollout.problem or "")),
        entropy=float(np.nanmean(bits)) if np.isfinite(bits).any() else None,
    )


def _accuracy(originals: list[_Graded], variants: list[_Graded]) -> Rates | None:
    before = {each.trace: each.correct for each in originals if each.correct is not None}
    after = {each.trace: each.correct for each in variants if each.correct is not None}
    if not after:
        return None
    answer = next((trace.answer.value for trace, right in before.items() if right and trace.answer), None)
    return _rates(fmean(before.values()) if before else None, fmean(after.values()), before, after, answer)


def _agreement(originals: list[_Graded], variants: list[_Graded]) -> Rates | None:
    """The rates of agreement.

    Each sample of the original in turn is held out, and it and the variants are set against the others' answer.

    So the original cannot agree with itself for having chosen the answer, and a family without an effect has an
    expected drop of exactly zero. Answers that tie share the credit. A lone original has the rate 1.
    """
    before = [each.trace for each in originals if casts_vote(each.trace)]
    after = [each.trace for each in variants if casts_vote(each.trace) and each.trace.rollout.keeps_answer]
    votes, given = Counter(trace.vote for trace in before), Counter(trace.vote for trace in after)
    if not after or not _leaders(votes):
        return None
    original = perturbed = 0.0
    for vote, times in votes.items():
        leaders = _leaders(votes - Counter([vote])) if len(before) > 1 else [vote]
        for leader in leaders:
            original += times * (vote == leader) / len(leaders)
            perturbed += times * given[leader] / len(after) / len(leaders)
    leader = _leaders(votes)[0]
    answer = next(trace.outcome.value for trace in before if trace.outcome and trace.vote == leader)
    keeps = [{trace: trace.vote == leader for trace in side} for side in (before, after)]
    return _rates(original / len(before), perturbed / len(before), keeps[0], keeps[1], answer)


def _leaders(votes: Counter[str | None]) -> list[str | None]:
    most = max((times for vote, times in votes.items() if vote), default=0)
    return [vote for vote, times in votes.items() if vote and times == most]


def _rates(
    original: float | None, perturbed: float, before: dict[Trace, bool], after: dict[Trace, bool], answer: str | None
) -> Rates:
    misses = [trace for trace, hit in after.items() if not hit]
    by_variant = Counter(trace.rollout.variant for trace in misses)
    worst = max((trace.rollout for trace in misses), key=lambda rollout: by_variant[rollout.variant], default=None)
    others = Counter(trace.outcome.value if trace.outcome else None for trace in misses)
    return Rates(
        original=original,
        perturbed=perturbed,
        original_count=Count(sum(before.values()), len(before)),
        perturbed_count=Count(sum(after.values()), len(after)),
        answer=answer if all(trace.rollout.keeps_answer for trace in after) else None,
        instead=others.most_common(1)[0][0] if others else None,
        sample=(worst.variant, worst.sample) if worst else None,
        text=worst.problem if worst else None,
    )


def _shifts(originals: list[_Graded], variants: list[_Graded]) -> dict[str, float]:
    """How the variants' traces differ from the original's.

    Some APIs return the thinking of some rollouts only. Then the final replies alone are compared.
    """
    sides = [[each for each in side if each.trace.text.strip()] for side in (originals, variants)]
    if len({each.trace.shows_thinking for side in sides for each in side if not each.trace.truncated}) > 1:
        replies = [[reply_only(each.trace) for each in side] for side in sides]
        sides = [
            [_graded(trace, None)._replace(entropy=None) for trace in side if trace.text.strip()] for side in replies
        ]
    if not all(sides):
        return {}
    lengths = [fmean(math.log(each.trace.length) for each in side) for side in sides]
    shifts = {"length": lengths[1] - lengths[0]}
    entropies = [[each.entropy for each in side if each.entropy is not None] for side in sides]
    if all(entropies):
        shifts["entropy"] = fmean(entropies[1]) - fmean(entropies[0])
    samples, comparable = sides[0][:MAX_DRIFT_SAMPLES], [each for each in sides[1] if each.trace.rollout.keeps_answer]
    if len(samples) > 1 and comparable:
        across = fmean(_distance(*pair) for pair in product(samples, comparable))
        shifts["drift"] = across - fmean(_distance(*pair) for pair in combinations(samples, 2))
    return shifts


def _distance(one: _Graded, other: _Graded) -> float:
    """Jaccard's distance between the numbers that two traces add to their problems."""
    return len(one.numbers ^ other.numbers) / max(len(one.numbers | other.numbers), 1)
