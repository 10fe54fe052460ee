"""The loop and its policies, on an engine that returns its results in any order."""

from collections import Counter
from random import Random

from hypothesis import given
from hypothesis import strategies as st
from small_runs import recipe
from support import KEY

from cot_analyzer.engines.base import Failure, Generation
from cot_analyzer.perturbations.problem import Problem
from cot_analyzer.records import Rollout, Variant
from cot_analyzer.sampling.case import CaseRun
from cot_analyzer.sampling.loop import SamplingLoop
from cot_analyzer.sampling.plan import plan_case

TYPOS = [Variant("qq", "typos", gold="7")]


class Shuffler:
    """Gives each request the answer that `answers` has for its seed: a number, or None for a failure."""

    capacity = 5

    def __init__(self, answers, order):
        self.answers, self.order, self.open = answers, Random(order), {}

    def submit(self, ticket, request):
        answer = self.answers[request.seed]
        self.open[ticket] = Failure("refused") if answer is None else Generation(f"ANSWER: {answer}", "stop")

    def collect(self):
        ticket = self.order.choice(list(self.open))
        return [(ticket, self.open.pop(ticket))]


def sampled(settings, answers, gold=None, order=0, saved=()):
    """The rollouts and the policy. `answers` go to the originals that the settings are about, by sample number."""
    jobs = plan_case(KEY, Problem("p", "q", gold), TYPOS, settings)
    ours = [job for job in jobs if job.slot[0] == "original" and job.role == ("label" if gold else "probe")]
    by_seed = {job.request(settings, 0).seed: 7 for job in jobs}
    by_seed |= {job.request(settings, 0).seed: answer for job, answer in zip(ours, answers, strict=True)}
    case = CaseRun(jobs, settings, saved)
    turns = SamplingLoop(Shuffler(by_seed, order), settings, 0).run([case])
    return [result for outcomes in turns for _, result in outcomes if isinstance(result, Rollout)], case


@given(st.lists(st.integers(1, 3), min_size=8, max_size=8), st.integers(1, 5), st.integers(), st.integers(0, 8))
def test_the_early_stop_keeps_the_first_samples_whichever_are_quickest(answers, enough, order, killed_after):
    settings = recipe(probes={"samples": 8, "stop_after_agreement": enough})
    one_by_one = next((n for n in range(1, 8) if max(Counter(answers[:n]).values()) >= enough), 8)
    whole, _ = sampled(settings, answers, order=order)
    rest, _ = sampled(settings, answers, order=order + 1, saved=whole[:killed_after])
    for made in (whole, whole[:killed_after] + rest):
        assert sorted(rollout.sample for rollout in made) == list(range(one_by_one))


def test_a_failed_attempt_is_replaced_by_the_next():
    made, _ = sampled(recipe(probes={"samples": 5, "stop_after_agreement": 2}), [7, None, 7, 7, 7])
    assert sorted(rollout.sample for rollout in made) == [0, 2]


SCREENING = recipe(labels={"samples": 4, "screen": 2, "families": ["typos"]})


def test_a_failed_screening_sample_does_not_strand_its_case():
    made, case = sampled(SCREENING, [7, None, 7, 7], gold="7")
    counts = Counter((rollout.role, rollout.perturbation) for rollout in made)
    assert counts == {("label", "original"): 3, ("label", "typos"): 4, ("probe", "original"): 1}
    assert not case.screened_out


def test_screening_grades_the_next_sample_in_place_of_a_failed_one():
    made, case = sampled(SCREENING, [8, None, 8, 7], gold="7")
    assert len(made) == 2 and case.screened_out


def test_a_case_is_planned_only_when_the_engine_has_room():
    settings, planned = recipe(probes={"samples": 2}), []
    jobs = plan_case(KEY, Problem("p", "q"), [], settings)

    def cases():
        for number in range(1000):
            planned.append(number)
            yield CaseRun(jobs, settings, ())

    engine = Shuffler({job.request(settings, 0).seed: 7 for job in jobs}, 0)
    next(SamplingLoop(engine, settings, 0).run(cases()))
    assert planned == [0, 1, 2]
