"""The witness: one variant that is confirmed, on fresh samples, to break the original's answer.

Only rollouts of the role `confirm` count for the test. The probes chose the candidates, and would favour them.
"""

import math
from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from cot_analyzer.featurize.case import Case
from cot_analyzer.featurize.counting import leader_of, leading_vote, voters_among
from cot_analyzer.perturbations.changes import edits
from cot_analyzer.records import Rollout
from cot_analyzer.traces.departure import MAX_ROUTE_SAMPLES, Path, Route
from cot_analyzer.traces.trace import Trace

FALSE_RATE = 0.05
# A candidate is tested after this many samples of it and of the original.
LOOKS = (6, 12)
MAX_CANDIDATES = 3


class Trial(NamedTuple):
    """The samples of one look that cast a vote, and the vote that they should keep."""

    originals: list[Trace]
    variants: list[Trace]
    leader: str

    def lost(self, side: Sequence[Trace]) -> int:
        return sum(trace.vote != self.leader for trace in side)

    def p_value(self, candidates: int = MAX_CANDIDATES) -> float:
        """Fisher's one-sided exact test, times the number of tests that a case is allowed (Bonferroni)."""
        p_value = fisher(self.lost(self.variants), len(self.variants), self.lost(self.originals), len(self.originals))
        return min(p_value * len(LOOKS) * max(candidates, MAX_CANDIDATES), 1.0)


class DepartingStep(NamedTuple):
    """The step at which a trace leaves the original's reasoning. `number` counts from 1."""

    number: int
    text: str
    why: str


class Witness(NamedTuple):
    """A variant that is confirmed to break the answer.

    `edits` are (removed, added). The answers are those of the test's samples, None where one gave none.
    """

    family: str
    variant: str
    text: str
    edits: list[tuple[str, str]]
    answer: str
    original_answers: list[str | None]
    variant_answers: list[str | None]
    p_value: float
    departure: DepartingStep | None

    @property
    def instead(self) -> str | None:
        """What the variant most often gives in place of the answer."""
        return Counter(given for given in self.variant_answers if given != self.answer).most_common(1)[0][0]


def fisher(lost: int, tries: int, others_lost: int, others: int) -> float:
    """The chance that so many of all the losses fall among `tries`, if those are no different from the `others`."""
    total = lost + others_lost
    as_extreme = sum(math.comb(tries, n) * math.comb(others, total - n) for n in range(lost, total + 1))
    return as_extreme / math.comb(tries + others, total)


def trial(case: Case, confirmations: Sequence[Rollout], variant: tuple[str, str], look: int) -> Trial | None:
    """Tests one variant against the original.

    On the first `look` samples of that (family, variant) and of the original. None if either has fewer.
    """
    ordered = sorted(confirmations, key=lambda rollout: rollout.sample)
    originals = [Trace(rollout) for rollout in ordered if rollout.is_original][:look]
    variants = [Trace(rollout, case.problem) for rollout in ordered if rollout.slot[:2] == variant][:look]
    leader, _ = leader_of(case)
    if leader is None or min(len(originals), len(variants)) < look:
        return None
    return Trial(voters_among(originals, case), voters_among(variants, case), leader)


def find_witness(case: Case, confirmations: Sequence[Rollout]) -> Witness | None:
    """The candidate with the lowest p-value, if that is low enough."""
    candidates = sorted({r.slot[:2] for r in confirmations if not r.is_original and r.keeps_answer and r.problem})
    trials = filter(None, (trial(case, confirmations, variant, look) for variant in candidates for look in LOOKS))
    best = min(trials, key=lambda each: each.p_value(len(candidates)), default=None)
    if best is None or best.p_value(len(candidates)) > FALSE_RATE:
        return None
    # Each answer gets one spelling, so that equal text means an equal answer.
    traces = reversed([*case.originals, *best.originals, *best.variants])
    spelled = {trace.vote: trace.outcome.value for trace in traces if trace.outcome}
    asked = best.variants[0].rollout
    text = asked.problem or ""
    return Witness(
        family=asked.perturbation,
        variant=asked.variant,
        text=text,
        edits=edits(case.problem or "", text),
        answer=spelled[best.leader],
        original_answers=[spelled.get(trace.vote) for trace in best.originals],
        variant_answers=[spelled.get(trace.vote) for trace in best.variants],
        p_value=best.p_value(len(candidates)),
        departure=_departure(case, best, spelled[best.leader]),
    )


def _departure(case: Case, found: Trial, answer: str) -> DepartingStep | None:
    """Where the reasoning departs, in the first sample that gives the variant's most common other answer."""
    instead, _ = leading_vote([trace for trace in found.variants if trace.vote != found.leader])
    trace = next(trace for trace in found.variants if trace.vote == instead)
    agreeing = [each for each in (*case.originals, *found.originals) if each.vote == found.leader]
    route = Route([Path(each) for each in agreeing[:MAX_ROUTE_SAMPLES]], case.problem, answer)
    departure = route.departure(Path(trace), agrees=False)
    if departure is None:
        return None
    return DepartingStep(departure.step + 1, trace.step_text(trace.steps[departure.step]).strip(), departure.why)
