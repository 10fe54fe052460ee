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
    route: Route | None = None
    correct: bool | None = None

    @property
    def style(self) -> str:
        """The classes that paint it. Gold overrules agreement: a right answer is never shown as the fault."""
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
        kept = sorted((r for r in rollouts if r.is_original or r.keeps_answer), key=lambda r: not r.is_original)
        self.gold = next((r.gold for r in kept if r.gold), None)
        named = next((r.original_problem for r in rollouts if r.original_problem), None)
        self.original = case.problem if case.has_original else named
        judged = {trace.rollout.slot for trace in case.probes}
        apart = [Trace(r) for r in sorted(rollouts, key=lambda r: r.slot) if r.slot not in judged]
        answering = case.originals if any(t.vote for t in case.originals) else case.variants
        leader, self.tied = leading_vote(case.guesses.without(answering))
        self.answer = next((t.outcome.value for t in case.probes if t.outcome and t.vote == leader), None)
        self.entries = [
            RolloutView(number, trace, _status(trace, leader, case), bits_of(trace.rollout, self.measure))
            for number, trace in enumerate([*case.probes, *apart])
        ]
        golds = {rollout.slot: gold_for(rollout, self.gold) for rollout in rollouts}
        for entry in self.entries:
            gold = golds[entry.rollout.slot]
            if gold:
                entry.correct = is_correct(entry.trace.outcome, gold, math_verify)
        originals = self.entries[: len(case.originals)]
        agreeing = [entry for entry in originals if entry.status == "same"] or originals
        self.reference = next((entry for entry in agreeing if entry.trace in case.readable), agreeing[0])
        samples = [self.reference, *(entry for entry in agreeing if entry is not self.reference)][:MAX_ROUTE_SAMPLES]
        whose = "the original" if case.has_original else "the majority"
        route = Route([entry.path for entry in samples], self.original or case.problem, self.answer, whose)
        for entry in self.entries:
            if entry not in agreeing and entry.status != "apart":
                entry.route = route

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
            lists = [[e for e in family if (e.status == "differs") == differs] for family in self.families.values()]
            lists.sort(key=lambda entries: any(entry.rollout.is_original for entry in entries))
            order += [entry for turn in zip_longest(*lists) for entry in turn if entry and entry is not self.reference]
        return order

    def gold_style(self, answer: str | None) -> str:
        """The classes that paint an answer that has no entry."""
        given = Answer(answer, answer, 0, 0, problem=self.case.problem) if answer else None
        return _GOLD_STYLES[is_correct(given, self.gold, math_verify) if self.gold else None]

    def name(self, entry: RolloutView) -> str:
        family = self.families[entry.rollout.perturbation]
        own = [other for other in family if other.rollout.variant == entry.rollout.variant]
        return self.variant_name(entry) + (f", sample {entry.rollout.sample}" if len(own) > 1 else "")

    def variant_name(self, entry: RolloutView) -> str:
        family, variant, _ = entry.rollout.slot
        several = any(other.rollout.variant != variant for other in self.families[family])
        return f"{family} {variant}" if several else family


def _status(trace: Trace, leader: str | None, case: Case) -> Status:
    if not trace.rollout.keeps_answer and not trace.rollout.is_original:
        return "apart"
    if trace.vote is None or case.guesses.is_guessing(trace):
        return "none"
    return "same" if trace.vote == leader else "differs"
