"""What a family does to an LLM over many problems, and how two LLMs differ in that."""

import math
from collections.abc import Callable, Iterable, Sequence
from itertools import combinations
from statistics import fmean
from typing import NamedTuple

from cot_analyzer.comparison.contrasts import ACCURACY, AGREEMENT, Contrast
from cot_analyzer.comparison.intervals import ALPHA, MIN_CLUSTERS, OF_A_DIFFERENCE, estimate, holm


class Condition(NamedTuple):
    """An LLM under a family, or under one variant of it."""

    model_id: str
    reasoning_effort: str
    perturbation: str
    variant: str | None


class Effect(NamedTuple):
    """A row of `compare`. What cannot be computed is None, and `note` says why."""

    model_id: str
    reasoning_effort: str
    perturbation: str
    variant: str | None
    measure: str
    n_problems: int
    n_clusters: int
    n_rollouts: int
    original: float | None = None
    perturbed: float | None = None
    drop: float | None = None
    drop_low: float | None = None
    drop_high: float | None = None
    p_value: float | None = None
    detectable: bool | None = None
    smallest_detectable: float | None = None
    length_ratio: float | None = None
    length_ratio_low: float | None = None
    length_ratio_high: float | None = None
    entropy_shift: float | None = None
    entropy_shift_low: float | None = None
    entropy_shift_high: float | None = None
    drift_shift: float | None = None
    drift_shift_low: float | None = None
    drift_shift_high: float | None = None
    cut_off: float | None = None
    note: str | None = None


class PairedDifference(NamedTuple):
    """Two LLMs' drops under one family.

    `difference` is the first LLM's drop minus the other's, so a positive one means that the other is more robust.
    """

    model_id: str
    reasoning_effort: str
    other_model_id: str
    other_reasoning_effort: str
    perturbation: str
    variant: str | None
    measure: str
    n_problems: int
    difference: float
    difference_low: float
    difference_high: float
    p_value: float
    p_adjusted: float
    detectable: bool
    smallest_detectable: float | None


def by_condition(contrasts: Iterable[Contrast]) -> dict[Condition, list[Contrast]]:
    grouped: dict[Condition, list[Contrast]] = {}
    for each in sorted(contrasts, key=lambda each: (each.key[:2], each.family, each.variant or "", each.key)):
        grouped.setdefault(Condition(*each.key[:2], each.family, each.variant), []).append(each)
    return grouped


def measure_for(contrasts: Sequence[Contrast], wanted: str | None) -> str:
    """What to measure: accuracy, unless agreement can be had for more than twice as many problems."""
    graded, agreed = (len(paired(contrasts, measure)) for measure in (ACCURACY, AGREEMENT))
    has_gold = any(ACCURACY in each.rates for each in contrasts)
    return wanted or (ACCURACY if has_gold and 2 * graded >= agreed else AGREEMENT)


def paired(contrasts: Sequence[Contrast], measure: str) -> list[Contrast]:
    """The contrasts with a rate on both sides."""
    return [each for each in contrasts if measure in each.rates and each.rates[measure].original is not None]


def effect(condition: Condition, contrasts: Sequence[Contrast], wanted: str | None) -> Effect:
    measure = measure_for(contrasts, wanted)
    usable = _net_of_noise(contrasts, measure)
    shown = usable or [each for each in contrasts if measure in each.rates] or contrasts
    rollouts = sum(each.rollouts for each in shown)
    row = Effect(*condition, measure, len(shown), len({each.cluster for each in shown}), rollouts)
    row = _with_shifts(row, shown)._replace(cut_off=sum(each.cut_off for each in shown) / rollouts)
    if measure not in shown[0].rates:
        lacks = "gold answer" if measure == ACCURACY else "answer of the original that these variants should keep"
        return row._replace(note=f"no {lacks}")
    row = row._replace(perturbed=fmean(each.rates[measure].perturbed for each in shown))
    if not usable:
        return row._replace(note="no graded rollouts of the original, so no drop")
    drop = estimate([_drop(each, measure) for each in usable], [each.cluster for each in usable])
    low, high = drop.interval(1.0)
    original = fmean(each.rates[measure].original or 0.0 for each in usable)
    row = row._replace(original=original, drop=drop.mean, drop_low=low, drop_high=high)
    notes = []
    if row.n_clusters < MIN_CLUSTERS:
        notes.append("too few problems or groups to narrow the interval")
    left_out = len(contrasts) - len(usable)
    if left_out:
        notes.append(
            f"{left_out} of {len(contrasts)} problems left out, for want of gold or of samples of the original"
        )
    if any(_is_lone(each, measure) for each in usable):
        notes.append("originals were sampled once, so the drop includes any sampling noise")
    else:
        smallest = _at_most_one(drop.smallest_detectable())
        row = row._replace(p_value=drop.p_value, detectable=low > 0 or high < 0, smallest_detectable=smallest)
    return row._replace(note="; ".join(notes) or None)


def pairs(conditions: dict[Condition, list[Contrast]], wanted: str | None) -> list[PairedDifference]:
    """Every two LLMs under every family, on the problems that they share. Holm's correction covers them all."""
    found = []
    for one, other in combinations(conditions, 2):
        if one[2:] != other[2:]:
            continue
        shared = {each.key.problem_id for each in conditions[one]} & {each.key.problem_id for each in conditions[other]}
        sides = [[each for each in conditions[side] if each.key.problem_id in shared] for side in (one, other)]
        measures = {measure_for(side, wanted) for side in sides}
        measure = measures.pop() if len(measures) == 1 else AGREEMENT
        theirs = {each.key.problem_id: _drop(each, measure) for each in _net_of_noise(sides[1], measure)}
        ours = [each for each in _net_of_noise(sides[0], measure) if each.key.problem_id in theirs]
        if ours:
            differences = [_drop(each, measure) - theirs[each.key.problem_id] for each in ours]
            difference = estimate(differences, [each.cluster for each in ours], OF_A_DIFFERENCE)
            found.append((one, other, measure, len(ours), difference))
    p_values = [difference.p_value for *_, difference in found]
    rows = []
    for (one, other, measure, size, difference), p, adjusted in zip(found, p_values, holm(p_values), strict=True):
        smallest = _at_most_one(difference.smallest_detectable(ALPHA / len(found)))
        figures = (difference.mean, *difference.interval(2.0), p, adjusted, adjusted < ALPHA, smallest)
        rows.append(PairedDifference._make((*one[:2], *other, measure, size, *figures)))
    return rows


def _net_of_noise(contrasts: Sequence[Contrast], measure: str) -> list[Contrast]:
    """Leaves out problems with a lone original, which would count noise as a drop, unless they are the majority."""
    usable = paired(contrasts, measure)
    sampled = [each for each in usable if not _is_lone(each, measure)]
    return sampled if 2 * len(sampled) >= len(usable) else usable


def _is_lone(contrast: Contrast, measure: str) -> bool:
    return measure == AGREEMENT and contrast.rates[measure].original_count.tries == 1


def _drop(contrast: Contrast, measure: str) -> float:
    rates = contrast.rates[measure]
    return (rates.original or 0.0) - rates.perturbed


def _at_most_one(size: float) -> float | None:
    return size if size <= 1 else None


def _with_shifts(row: Effect, contrasts: Sequence[Contrast]) -> Effect:
    length = _shift(contrasts, "length", lambda log: math.exp(min(log, 700)))
    entropy, drift = _shift(contrasts, "entropy", float), _shift(contrasts, "drift", float)
    row = row._replace(length_ratio=length[0], length_ratio_low=length[1], length_ratio_high=length[2])
    row = row._replace(entropy_shift=entropy[0], entropy_shift_low=entropy[1], entropy_shift_high=entropy[2])
    return row._replace(drift_shift=drift[0], drift_shift_low=drift[1], drift_shift_high=drift[2])


def _shift(contrasts: Sequence[Contrast], name: str, scale: Callable[[float], float]) -> list[float | None]:
    """The mean and the ends of its interval."""
    known = [each for each in contrasts if name in each.shifts]
    if not known:
        return [None, None, None]
    shift = estimate([each.shifts[name] for each in known], [each.cluster for each in known], extremes=None)
    return [scale(value) if math.isfinite(value) else None for value in (shift.mean, *shift.interval())]
