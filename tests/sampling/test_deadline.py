"""The bundle's policy, on traces of given lengths."""

import pytest
from support import KEY, rollout

from cot_analyzer.recipe import Recipe
from cot_analyzer.records import PROBE, Variant
from cot_analyzer.sampling.deadline import WithinDeadline
from cot_analyzer.sampling.plan import Job

RECIPE = Recipe().override({"sampling": {"max_tokens": 100}, "batch_size": 2}, "test")
SPARE = [Job(KEY, Variant("v", "typos", str(n)), 0, PROBE) for n in range(5)]


def caps_by_round(lengths, samples=2, late_after=99):
    rounds, lengths = [], iter(lengths)
    jobs = [Job(KEY, Variant("p"), n, PROBE) for n in range(samples)]
    policy = WithinDeadline(jobs, SPARE, RECIPE, lambda: len(rounds) >= late_after)
    while jobs := policy.next_round():
        rounds.append([job.request(RECIPE, 0).sampling.max_tokens for job in jobs])
        for _ in jobs:
            policy.record(rollout(tokens=("a",) * next(lengths)))
    return rounds


@pytest.mark.parametrize(
    ("lengths", "rounds"),
    [
        ([100, 10], [[100, 100]]),
        ([41, 10], [[100, 100]]),
        ([40, 10, 5, 5], [[100, 100], [60, 60]]),
        ([10, 20, 30, 5, 5, 5, 5], [[100, 100], [80, 80], [50, 50], [45]]),
    ],
)
def test_steps_that_short_traces_leave_go_to_further_rounds(lengths, rounds):
    assert caps_by_round(lengths) == rounds


def test_no_further_round_when_it_is_late_or_the_plan_took_several_batches():
    assert caps_by_round([5, 5], late_after=1) == [[100, 100]]
    assert caps_by_round([5, 5, 5], samples=3) == [[100] * 3]
