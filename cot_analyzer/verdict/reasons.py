"""Why a case got its verdict, as records. `wording.py` puts them into words."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from cot_analyzer.featurize.counting import AnswerCounts, FamilyCount, total
from cot_analyzer.featurize.declaration import ROBUST, SPURIOUS, UNKNOWN
from cot_analyzer.featurize.extract import FEATURES, GROUP_OF
from cot_analyzer.verdict.counts import ROBUST_DROP, SPURIOUS_DROP
from cot_analyzer.verdict.witness import Witness

MAX_REASONS = 3
# So many broken families get a reason each, and any further ones share one.
MAX_LOSING = 4
# What moves the probability by less than this is no reason.
MIN_EFFECT = 0.01
# In standard deviations. Less than this is not worth calling more or less than usual.
MIN_REASON_DEVIATION = 0.5


class FamilyLoses(NamedTuple):
    """The family that loses the answer most, or another that mostly loses it."""

    family: FamilyCount
    points_to: int


class FamiliesKeep(NamedTuple):
    """Families that are counted together: all, or `others` beside those with a reason each. There may be none."""

    names: list[str]
    together: FamilyCount
    others: bool
    points_to: int


class AnswerGiven(NamedTuple):
    """What the original answered, or the variants in a case without one."""

    counts: AnswerCounts
    points_to: int = UNKNOWN


class TraceSign(NamedTuple):
    """A feature that is `higher` or lower than usual: for this LLM if that is `known`, or else for its type."""

    feature: str
    value: float
    higher: bool
    known: bool
    has_original: bool
    points_to: int


Reason = Witness | FamilyLoses | FamiliesKeep | AnswerGiven | TraceSign


class Influence(NamedTuple):
    """About what an input added to the probability, and how many standard deviations it lies above its usual value."""

    feature: str
    effect: float
    deviation: float


def from_counts(counts: AnswerCounts) -> list[Reason]:
    """The reasons that the counts give. The family that matters most comes first, then the original.

    A family that mostly loses the answer, or that never gives one, is not counted among those that keep it.
    """
    given = AnswerGiven(counts)
    if not counts.is_solved:
        return [given]
    if not counts.families:
        return [given, _keep([], others=False)]
    broken = [family for family in counts.losing if family == counts.worst or family.lost > family.kept]
    named, unnamed = broken[:MAX_LOSING], broken[MAX_LOSING:]
    holding = [family for family in counts.families if family.votes and family not in broken]
    silent = [family for family in counts.families if not family.votes]
    reasons: list[Reason] = [_loses(family, counts.voters) for family in named]
    reasons += [_keep(group, others=bool(named)) for group in (unnamed, holding, silent) if group]
    return [reasons[0], given, *reasons[1:]]


def from_traces(
    influences: Sequence[Influence], values: Mapping[str, float], known: bool, has_original: bool
) -> list[Reason]:
    """The groups that moved the verdict most, each through its strongest feature.

    Features of one group largely say the same thing, so the three strongest overall would be one reason thrice.
    """
    groups: dict[str, list[Influence]] = {}
    for each in influences:
        if not FEATURES[each.feature].counted:
            groups.setdefault(GROUP_OF[each.feature], []).append(each)
    totals = {group: sum(each.effect for each in members) for group, members in groups.items()}
    signs: list[Reason] = []
    for group in sorted(totals, key=lambda group: -abs(totals[group])):
        side = ROBUST if totals[group] > 0 else SPURIOUS
        candidates = [each for each in groups[group] if _is_reason(each, side)]
        if candidates and abs(totals[group]) >= MIN_EFFECT:
            best = max(candidates, key=lambda each: each.effect * side)
            signs.append(TraceSign(best.feature, values[best.feature], best.deviation > 0, known, has_original, side))
    return signs[:MAX_REASONS]


def _loses(family: FamilyCount, voters: FamilyCount) -> FamilyLoses:
    drop = voters.kept / voters.votes - family.kept / family.votes
    if drop >= SPURIOUS_DROP - 1e-9:
        return FamilyLoses(family, SPURIOUS)
    if drop <= ROBUST_DROP + 1e-9:
        return FamilyLoses(family, ROBUST)
    return FamilyLoses(family, UNKNOWN)


def _keep(families: Sequence[FamilyCount], others: bool) -> FamiliesKeep:
    together = total(families)
    side = ROBUST if together.kept and not together.lost else UNKNOWN
    return FamiliesKeep([family.name for family in families], together, others, side)


def _is_reason(influence: Influence, side: int) -> bool:
    """Whether it was measured, is unusual, and by its declared direction points the way that it pushed."""
    is_unusual = abs(influence.deviation) >= MIN_REASON_DEVIATION
    direction = FEATURES[influence.feature].direction
    return is_unusual and influence.effect * side > 0 and influence.deviation * direction * side >= 0
