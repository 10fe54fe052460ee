"""An engine whose LLM keeps the answer at a set rate per family, and runs of `UntilSure` on it."""

from random import Random

from cot_analyzer import Recipe
from cot_analyzer.analysis.judging import judge_with
from cot_analyzer.engines.base import Failure, Generation
from cot_analyzer.featurize.case import Case
from cot_analyzer.io.classifiers import load_classifier
from cot_analyzer.perturbations.problem import Problem
from cot_analyzer.records import CaseKey, Rollout, Variant
from cot_analyzer.sampling.loop import SamplingLoop
from cot_analyzer.sampling.until_sure import UntilSure
from cot_analyzer.verdict.witness import find_witness

FAMILIES = ("distract", "rename", "reorder", "typos")
VARIANTS = [Variant(f"{family} {n}: 4 boxes of 5 pens?", family, str(n)) for family in FAMILIES for n in range(10)]
JUDGE = judge_with(load_classifier())


class Simulated:
    """`rates` are by family, 0 gives a new answer each time, and None refuses. `order` shuffles the results."""

    capacity = 7

    def __init__(self, rates, order=0):
        self.rates, self.order, self.open = rates, Random(order), {}

    def submit(self, ticket, request):
        family = request.messages[-1]["content"].split()[0]
        rate, chance = self.rates.get(family, self.rates["original"]), Random(request.seed)
        if rate is None:
            self.open[ticket] = Failure("refused")
        else:
            wrong = chance.choice((25, 25, 9)) if rate else chance.randrange(10**6)
            answer = 20 if chance.random() < rate else wrong
            self.open[ticket] = Generation(f"There are 4 boxes. 4 * 5 = {answer}.\nANSWER: {answer}", "stop")

    def collect(self):
        ticket = self.order.choice(list(self.open))
        return [(ticket, self.open.pop(ticket))]


def sample(rates, limit=100, name="p", saved=(), order=0, variants=VARIANTS, **settings):
    """The new rollouts of one case, in the order in which they ended."""
    recipe = Recipe().override({"probes": {"until_sure": limit}}, "test").override(settings, "test")
    problem = Problem(name, "original 4 boxes of 5 pens?")
    policy = UntilSure(CaseKey("m", "default", name), problem, variants, recipe, 0, JUDGE, saved)
    turns = SamplingLoop(Simulated(rates, order), recipe, 0).run([policy])
    return [result for outcomes in turns for _, result in outcomes if isinstance(result, Rollout)]


def of_role(rollouts, role):
    return [rollout for rollout in rollouts if rollout.role == role]


def verdict_of(rollouts):
    probes = of_role(rollouts, "probe")
    return JUDGE(probes).with_witness(find_witness(Case(probes), of_role(rollouts, "confirm")))
