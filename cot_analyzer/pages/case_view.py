"""The rollouts of a case in the page's order, each set against the original's answer."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import zip_longest
from typing import Literal

from cot_analyzer.analysis.symbolic import math_verify
from cot_analyzer.answers.grading import is_correct
from cot_analyzer.answers.prose import Answer
from cot_analyzer.featurize.case import Case
from cot_analyzer.featurize.counting import leading_vote
from cot_analyzer.pages.shading import bits_of, measure_of
from cot_analyzer.records import Floats, Rollout
from cot_analyzer.traces.departure import MAX_ROUTE_SAMPLES, Departure, Path, Route
from cot_analyzer.traces.gold import gold_for
from cot_analyzer.traces.trace import Trace

# `apart` is a variant that was written to have another answer.
Status = Literal["same", "differs", "none", "apart"]
_GOLD_STYLES = {True: " gold", False: " off", None: ""}


@dataclass(eq=False)
class RolloutView:
    """One rollout as the page shows it.

    `route` is None for a trace that is not compared with the original's, and `correct` without gold.
    """

    number: int
    trace: Trace
    status: Status
    bits: Floats | None
    correct: bool | None
    route: Route | None = None

    @property
    def style(self) -> str:
        """Its CSS classes. Gold overrules agreement: a right answer is never shown as the fault."""
        return self.status + _GOLD_STYLES[self.correct]

    @property
    def rollout(self) -> Rollout:
        return self.trace.rollout

    @cached_property
    def path(self) -> Path:
        return Path(self.trace)

    @cached_property
    def departure(self) -> Departure | None:
        return self.route.departure(self.path, self.status == "same") if self.route else None


class CaseView:
    """One case as the page shows it.

    The `reference` is the first sample of the original that gives its most common answer.

    In a case without an original, a variant's sample stands in. `original` is then that text, if the variants name it.
    """

    def __init__(self, rollouts: Sequence[Rollout]) -> None:
        self.case = case = Case(rollouts)
        self.measure = measure_of(rollouts)
        self.gold = _case_gold(rollouts)
        if case.has_original:
            self.original = case.problem
        else:
            self.original = next((r.original_problem for r in rollouts if r.original_problem), None)
        voters = case.originals if any(trace.vote for trace in case.originals) else case.variants
        leader, self.tied = leading_vote(case.guesses.without(voters))
        self.answer = next((t.outcome.value for t in case.probes if t.outcome and t.vote == leader), None)
        self.entries = self._entries(rollouts, leader)
        originals = self.entries[: len(case.originals)]
        agreeing = [entry for entry in originals if entry.status == "same"] or originals
        self.reference = next((entry for entry in agreeing if entry.trace in case.readable), agreeing[0])
        route = self._route(agreeing)
        for entry in self.entries:
            if entry not in agreeing and entry.status != "apart":
                entry.route = route

    def _entries(self, rollouts: Sequence[Rollout], leader: str | None) -> list[RolloutView]:
        """The probes, and then the rollouts that are not judged."""
        judged = {trace.rollout.slot for trace in self.case.probes}
        apart = [Trace(r) for r in sorted(rollouts, key=lambda r: r.slot) if r.slot not in judged]
        golds = {rollout.slot: gold_for(rollout, self.gold) for rollout in rollouts}
        entries = []
        for number, trace in enumerate([*self.case.probes, *apart]):
            gold = golds[trace.rollout.slot]
            entry = RolloutView(
                number=number,
                trace=trace,
                status=_status(trace, leader, self.case),
                bits=bits_of(trace.rollout, self.measure),
                correct=is_correct(trace.outcome, gold, math_verify) if gold else None,
            )
            entries.append(entry)
        return entries

    def _route(self, agreeing: list[RolloutView]) -> Route:
        """The reasoning of the samples that give the most common answer, with the reference first."""
        others = [entry for entry in agreeing if entry is not self.reference]
        samples = [self.reference, *others][:MAX_ROUTE_SAMPLES]
        whose = "the original" if self.case.has_original else "the majority"
        return Route([entry.path for entry in samples], self.original or self.case.problem, self.answer, whose)

    @property
    def is_wrong(self) -> bool:
        """Whether gold is known, and the most common answer is another."""
        return self.reference.status == "same" and self.reference.correct is False

    @cached_property
    def families(self) -> dict[str, list[RolloutView]]:
        families: dict[str, list[RolloutView]] = {}
        for entry in self.entries:
            families.setdefault(entry.rollout.perturbation, []).append(entry)
        return families

    @cached_property
    def by_interest(self) -> list[RolloutView]:
        """The reference, then families in turn: first rollouts with another answer, then the rest."""
        order = [self.reference]
        for differs in (True, False):
            queues = []
            for family in self.families.values():
                queues.append([entry for entry in family if (entry.status == "differs") == differs])
            queues.sort(key=lambda queue: any(entry.rollout.is_original for entry in queue))
            for turn in zip_longest(*queues):
                order += [entry for entry in turn if entry and entry is not self.reference]
        return order

    def gold_style(self, answer: str | None) -> str:
        """The CSS classes of an answer that has no entry."""
        if not self.gold:
            return ""
        given = Answer(answer, answer, 0, 0, problem=self.case.problem) if answer else None
        return _GOLD_STYLES[is_correct(given, self.gold, math_verify)]

    def name(self, entry: RolloutView) -> str:
        family = self.families[entry.rollout.perturbation]
        samples = [other for other in family if other.rollout.variant == entry.rollout.variant]
        name = self.variant_name(entry)
        return f"{name}, sample {entry.rollout.sample}" if len(samples) > 1 else name

    def variant_name(self, entry: RolloutView) -> str:
        family, variant, _ = entry.rollout.slot
        several = any(other.rollout.variant != variant for other in self.families[family])
        return f"{family} {variant}" if several else family


def _case_gold(rollouts: Sequence[Rollout]) -> str | None:
    """The original's gold, or else that of a variant which keeps the answer."""
    originals = [rollout for rollout in rollouts if rollout.is_original]
    keeping = [rollout for rollout in rollouts if rollout.keeps_answer]
    return next((rollout.gold for rollout in originals + keeping if rollout.gold), None)


def _status(trace: Trace, leader: str | None, case: Case) -> Status:
    if not trace.rollout.keeps_answer and not trace.rollout.is_original:
        return "apart"
    if trace.vote is None or case.guesses.is_guessing(trace):
        return "none"
    return "same" if trace.vote == leader else "differs"
