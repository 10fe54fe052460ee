import numpy as np
import pytest
from support import rollout

from cot_analyzer.pages.curves import Drift, profile
from cot_analyzer.pages.lineup import Lineup

PROBLEM = "Leo has 4 tables with 5 chairs each, and 3 stools. How many seats?"
DISTRACTED = PROBLEM + " He is 19."
ORIGINAL = "The chairs are 4 * 5 = 20. Then 20 + 3 = 23. The answer is 23."


def departure(text, problem=PROBLEM, originals=(ORIGINAL,), **fields):
    samples = [rollout(own, problem=PROBLEM, sample=n) for n, own in enumerate(originals)]
    return Lineup([*samples, rollout(text, problem=problem, perturbation="v", **fields)]).entries[-1].departure


@pytest.mark.parametrize(
    ("text", "problem", "step", "why"),
    [
        ("First 4 * 5 = 20. Then 20 - 3 = 17. The answer is 17.", PROBLEM, 1, "Arrives at 17"),
        ("Count. We get 4 + 5 = 9. Then 9 + 3 = 12. The answer is 12.", PROBLEM, 1, "Brings in 9"),
        # The side trip to 60 feeds nothing.
        ("Legs are 20 * 3 = 60. Now 4 * 5 = 20. Then 20 - 3 = 17. The answer is 17.", PROBLEM, 2, "Arrives at 17"),
        ("He is 19. Now 4 * 5 = 20. Then 20 + 19 = 39. The answer is 39.", DISTRACTED, 2, "Takes up 19"),
        ("First 4 * 5 = 20. That is all. The answer is 20.", PROBLEM, 2, "Stops at 20"),
        ("First 4 * 5 = 20. Then 20 / 4 = 5. The answer is 5.", PROBLEM, 1, "Arrives at 5"),
        ("1. Take 4 * 5 = 20.\n2. Double it, 20 * 2 = 40.\nThe answer is 40.", PROBLEM, 1, "Arrives at 40"),
        ("I count them. The answer is 4.", PROBLEM, 1, "No earlier step"),
    ],
)
def test_another_answer_is_followed_to_its_source(text, problem, step, why):
    found = departure(text, problem)
    assert (found.step, found.rejoins) == (step, False)
    assert why in found.why


@pytest.mark.parametrize("text", ["Quite other words give 5 * 4 = 20. ANSWER: 23", "He is 19. The answer is 23."])
def test_rewording_or_repeating_a_distractor_is_no_departure(text):
    assert departure(text, DISTRACTED) is None


def test_another_route_to_the_same_answer():
    text = "Hm. Three tables have 3 * 5 = 15. Then 15 + 5 + 3 = 23. The answer is 23."
    found = departure(text)
    assert (found.step, found.rejoins) == (1, True)
    assert departure(text, originals=(ORIGINAL, text)) is None


def test_a_trace_that_is_cut_off_leaves_only_with_a_new_result():
    assert departure("First 4 * 5 = 20. And then", finish_reason="length") is None
    assert departure("First 4 * 5 = 20. Then 20 * 3 = 60. And then", finish_reason="length").step == 1


def test_a_tool_result_is_followed_through_its_call():
    tools = "<tool_call>print(9 + 3)</tool_call><tool_response>12</tool_response>"
    assert departure(f"Count. We get 4 + 5 = 9. {tools}The answer is 12.").step == 1


def test_reasoning_without_arithmetic_is_compared_by_its_words():
    original = r"The sum is even. So it works. \boxed{yes}"
    text = r"The sum is even. Consider prime factors modulo something. \boxed{no}"
    assert departure(text, originals=[original]).step == 1


def test_a_variant_that_is_meant_to_differ_is_not_compared():
    assert departure("We get 4 + 5 = 9. The answer is 9.", keeps_answer=False) is None


def test_the_reference_gives_the_most_common_answer_and_dissent_comes_next():
    lineup = Lineup([rollout(f"ANSWER: {answer}", sample=n) for n, answer in enumerate((1, 2, 2))])
    assert [entry.status for entry in lineup.entries] == ["differs", "same", "same"]
    assert [entry.number for entry in lineup.by_interest] == [1, 0, 2]


def test_drift_is_the_distance_to_the_nearest_step():
    curve = Drift([set("abcd"), set("xy")]).curve([set("xy"), set("abef"), set("q")])
    assert curve.y == pytest.approx([0, 0.5, 1])


def test_a_profile_averages_stretches_and_passes_over_unknown_tokens():
    assert profile(np.array([np.nan, *[0] * 5, *[2] * 5])).y == pytest.approx([0, 2])
    assert profile(np.array([np.nan])) is None
