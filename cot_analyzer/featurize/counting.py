"""Counts the answers of a case: how many rollouts of each family keep the original's most common one."""

import math
from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from cot_analyzer.featurize.case import Case
from cot_analyzer.records import ORIGINAL
from cot_analyzer.traces.trace import Trace

# For a table of features: how many votes a share is taken to rest on where it does not say, and at most.
GUESSED_VOTES = 4
MAX_VOTES = 1000


class FamilyCount(NamedTuple):
    """How one family's rollouts answered.

    `changed` rollouts give another answer, and `unanswered` ones finish without any.

    `silent` ones were cut off before an answer, or are empty, and so say nothing either way. `guessed` of those were
    forced to answer, and guessed. `samples` is the independent evidence: per variant, how many samples keep the answer
    and how many lose it. `forced_kept` and `forced_lost` of the votes are forced answers.
    """

    name: str
    kept: int
    changed: int = 0
    unanswered: int = 0
    silent: int = 0
    samples: Sequence[tuple[int, int]] = ()
    guessed: int = 0
    forced_kept: int = 0
    forced_lost: int = 0

    @property
    def lost(self) -> int:
        return self.changed + self.unanswered

    @property
    def votes(self) -> int:
        return self.kept + self.lost

    @property
    def rollouts(self) -> int:
        return self.votes + self.silent


class AnswerCounts(NamedTuple):
    """How a case's rollouts answered, by family.

    `answer` is the original's most common one, or the variants' in a case without an original.
    """

    answer: str | None = None
    tied: bool = False
    original: FamilyCount | None = None
    families: Sequence[FamilyCount] = ()

    @property
    def rollouts(self) -> int:
        return sum(family.rollouts for family in (self.original, *self.families) if family)

    @property
    def voters(self) -> FamilyCount:
        """The rollouts that chose the answer."""
        return self.original or total(self.families)

    @property
    def is_solved(self) -> bool:
        """Whether there is an answer to keep: one that leads, and that at least half of the voters give."""
        return not self.tied and self.voters.kept >= max(self.voters.lost, 1)

    @property
    def worst(self) -> FamilyCount | None:
        """The family that loses the largest share of its rollouts, if any loses one."""
        return next(iter(self.losing), None)

    @property
    def losing(self) -> list[FamilyCount]:
        """The families that lose the answer.

        The worst first. Each counts as having kept the answer once more, so that 18 of 20 outranks 1 of 1.
        """
        losing = [family for family in self.families if family.lost]
        return sorted(losing, key=lambda family: (-family.lost / (family.votes + 1), -family.lost))

    @property
    def is_unbroken(self) -> bool:
        """Whether variants gave answers, and all of them the original's."""
        return self.original is not None and self.worst is None and any(family.kept for family in self.families)

    @classmethod
    def from_json(cls, saved: Sequence[Any]) -> "AnswerCounts":
        """The reverse of `json.dumps`, after `json.loads`."""
        answer, tied, original, families = saved
        return cls(answer, bool(tied), original and _restored(original), [_restored(each) for each in families])


def total(families: Sequence[FamilyCount]) -> FamilyCount:
    return FamilyCount(
        name="all",
        kept=sum(family.kept for family in families),
        changed=sum(family.changed for family in families),
        unanswered=sum(family.unanswered for family in families),
        silent=sum(family.silent for family in families),
        guessed=sum(family.guessed for family in families),
        forced_kept=sum(family.forced_kept for family in families),
        forced_lost=sum(family.forced_lost for family in families),
    )


def casts_vote(trace: Trace) -> bool:
    """Whether a trace counts for agreement.

    One that finishes without an answer votes against any. One that is cut off before, or empty, says nothing.
    """
    return bool(trace.vote or (trace.text.strip() and not trace.truncated))


def leading_vote(traces: Sequence[Trace]) -> tuple[str | None, bool]:
    """The most common vote (the earliest, of several), and whether another is as common."""
    ranked = Counter(trace.vote for trace in traces if trace.vote).most_common(2)
    if not ranked:
        return None, False
    return ranked[0][0], len(ranked) == 2 and ranked[0][1] == ranked[1][1]


def leader_of(case: Case) -> tuple[str | None, bool]:
    """`leading_vote` of the original's samples, guesses aside."""
    return leading_vote(case.guesses.without(case.originals))


def voters_among(traces: Sequence[Trace], case: Case) -> list[Trace]:
    return [trace for trace in case.guesses.without(traces) if casts_vote(trace)]


def count_answers(case: Case) -> AnswerCounts:
    leader, tied = leader_of(case)
    answer = next((t.outcome.value for t in case.originals if t.outcome and t.vote == leader), None)
    greedy = _looks_greedy(case)
    by_family: dict[str, list[Trace]] = {}
    for trace in case.probes:
        by_family.setdefault(trace.rollout.perturbation, []).append(trace)
    families = {name: _count(name, traces, leader, greedy, case) for name, traces in by_family.items()}
    original = families.pop(ORIGINAL, None)
    return AnswerCounts(answer, tied, original, list(families.values()))


def counts_from_features(values: Mapping[str, float]) -> AnswerCounts:
    """An estimate of the counts from the features of agreement. The variants are taken as one family."""
    values = {name: value for name, value in values.items() if not math.isnan(value)}

    def family(name: str, share: float, votes: float | None, fewest: int) -> FamilyCount:
        share = min(max(share, 0), 1)
        size = int(min(max(votes or GUESSED_VOTES, fewest), MAX_VOTES))
        kept = round(share * size)
        return FamilyCount(name, kept, size - kept)

    original = FamilyCount(ORIGINAL, 1)
    if "majority_share" in values:
        original = family(ORIGINAL, values["majority_share"], values.get("n_original_votes"), 2)
    original = original._replace(samples=[(original.kept, original.lost)])
    if "variant_agreement" not in values:
        return AnswerCounts(original=original)
    variants = family("variants", values["variant_agreement"], values.get("n_variant_votes"), 1)
    samples = [(1, 0)] * variants.kept + [(0, 1)] * variants.lost
    return AnswerCounts(original=original, families=[variants._replace(samples=samples)])


def _looks_greedy(case: Case) -> bool:
    """Whether the original's samples are all one text, so that a variant's copies of a text are one sample.

    A text that a variant gives as well, such as a bare answer, is too plain to tell. Seeds that differ show that
    the samples were drawn apart, however alike they came out.
    """
    if len({trace.rollout.seed for trace in case.probes} - {None}) > 1:
        return False
    asked = case.originals[0].rollout.slot[:2]
    own = {trace.text for trace in case.probes if trace.rollout.slot[:2] == asked}
    return len(own) == 1 and not any(trace.text in own for trace in case.probes if trace.rollout.slot[:2] != asked)


def _count(name: str, traces: Sequence[Trace], leader: str | None, greedy: bool, case: Case) -> FamilyCount:
    voting = voters_among(traces, case)
    by_variant: dict[str, dict[object, bool]] = {}
    for trace in voting:
        sample = (trace.text, trace.vote) if greedy else trace
        by_variant.setdefault(trace.rollout.variant, {})[sample] = trace.vote is not None and trace.vote == leader
    keeps = [list(samples.values()) for samples in by_variant.values()]
    votes = Counter(trace.vote for trace in voting)
    kept = votes[leader] if leader else 0
    return FamilyCount(
        name=name,
        kept=kept,
        changed=len(voting) - kept - votes[None],
        unanswered=votes[None],
        silent=len(traces) - len(voting),
        samples=[(sum(each), len(each) - sum(each)) for each in keeps],
        guessed=sum(map(case.guesses.is_guessing, traces)),
        forced_kept=sum(trace.is_forced and trace.vote == leader for trace in voting),
        forced_lost=sum(trace.is_forced and trace.vote != leader for trace in voting),
    )


def _restored(saved: Sequence[Any]) -> FamilyCount:
    """A family's counts from JSON. They may have been saved without the last three."""
    name, kept, changed, unanswered, silent, samples, *of_forced = saved
    numbers = [kept, changed, unanswered, silent, *of_forced, *(number for pair in samples for number in pair)]
    if not all(type(number) is int and 0 <= number < 2**31 for number in numbers):
        raise ValueError("a count is not a whole number of 0 or more")
    pairs = [(keeps, loses) for keeps, loses in samples]
    family = FamilyCount(str(name), kept, changed, unanswered, silent, pairs, *of_forced)
    if family.forced_kept > family.kept or family.forced_lost > family.lost:
        raise ValueError("more answers were forced than were given")
    return family
