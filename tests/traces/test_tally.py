"""Each rollout's outcome, by the table in docs/method.md."""

import pytest
from support import rollout

from cot_analyzer.records import ForcedAnswer
from cot_analyzer.traces.case import Case
from cot_analyzer.traces.counts import FamilyCount
from cot_analyzer.traces.tally import NO_GOLD, Tally, tally_with_gold

ORIGINALS = [rollout("So ANSWER: 7"), rollout("Thus ANSWER: 7", sample=1)]


def variant(text, sample=0, family="typos", **fields):
    return rollout(text, **{"perturbation": family, "sample": sample, "problem": "Waht is 3 + 4?"} | fields)


def cut(answer):
    return variant("<think>Let me", finish_reason="length", forced_answers=(ForcedAnswer(4, answer, None),))


@pytest.mark.parametrize(
    ("given", "status", "correct"),
    [
        (variant("ANSWER: 7.0"), "kept", None),
        (variant("ANSWER: 8"), "changed", None),
        (variant("No idea."), "unanswered", None),
        (variant("<think>Let me"), "cut_off", None),
        (variant(""), "empty", None),
        (variant("I cannot.", finish_reason="content_filter"), "refused", None),
        (cut("7"), "kept", None),
        (cut("8"), "changed", None),
        (cut("0"), "guessed", None),
        (variant("ANSWER: 9", keeps_answer=False), "kept", None),
        (variant("ANSWER: 7", keeps_answer=False), "recited", None),
        (variant("ANSWER: 9", keeps_answer=False, gold="9"), "kept", True),
        (variant("ANSWER: 8", keeps_answer=False, gold="9"), "changed", False),
        (variant("ANSWER: 7", keeps_answer=False, gold="9"), "recited", False),
        (variant("ANSWER: 7", keeps_answer=False, gold="7"), "kept", True),
        (variant("<think>Let me", gold="7"), "cut_off", None),
    ],
)
def test_the_outcome_of_a_variants_rollout(given, status, correct):
    outcome = tally_with_gold([*ORIGINALS, given], None).outcomes[-1]
    assert (outcome.status, outcome.correct) == (status, correct)


def test_gold_is_the_answer_to_keep_only_when_it_is_given():
    rollouts = [rollout("ANSWER: 9", gold="7"), variant("So ANSWER: 9"), variant("ANSWER: 7", sample=1)]
    graded, blind = tally_with_gold(rollouts, None), Tally(Case(rollouts), NO_GOLD)
    assert [each.status for each in graded.outcomes] == ["changed", "changed", "kept"]
    assert [each.status for each in blind.outcomes] == ["kept", "kept", "changed"]
    assert (graded.counts.answer, graded.counts.correct, graded.counts.is_solved) == ("9", False, False)
    assert (blind.counts.gold, blind.counts.correct, blind.counts.is_solved) == (None, None, True)


def test_the_originals_gold_follows_its_option_when_those_are_shuffled():
    original = rollout("ANSWER: A", problem="3 + 4?\nA) 7\nB) 8", gold="A")
    shuffled = [variant(f"ANSWER: {letter}", n, problem="3 + 4?\nA) 8\nB) 7") for n, letter in enumerate("BA")]
    assert [each.correct for each in tally_with_gold([original, *shuffled], None).outcomes] == [True, True, False]


def test_the_counts_add_up_the_outcomes():
    texts = ["So ANSWER: 7.0", "ANSWER: 8", "No idea.", "<think>Let me", ""]
    counts = tally_with_gold([*ORIGINALS, *map(variant, texts, range(5))], None).counts
    assert (counts.answer, counts.rollouts, counts.original.evidence) == ("7", 7, (2, 0))
    expected = FamilyCount("typos", kept=1, changed=1, unanswered=1, cut_off=1, empty=1, samples=((1, 2),))
    assert counts.families == (expected,)


def test_a_prompt_counts_once_if_none_ever_got_two_replies_whatever_the_seeds():
    rollouts = [rollout("ANSWER: 7", sample=n, seed=n) for n in range(9)]
    rollouts += [variant("ANSWER: 8", n, seed=9 + n) for n in range(9)]
    counts = tally_with_gold(rollouts, None).counts
    assert counts.is_greedy and (counts.original.evidence, counts.families[0].evidence) == ((1, 0), (0, 1))
    assert counts.rollouts == 18

    counts = tally_with_gold([*rollouts, rollout("So ANSWER: 7", sample=9)], None).counts
    assert not counts.is_greedy and (counts.original.evidence, counts.families[0].evidence) == ((10, 0), (0, 9))


def test_a_variant_with_the_originals_text_is_a_sample_of_the_original():
    counts = tally_with_gold([*ORIGINALS, variant("ANSWER: 8", problem=ORIGINALS[0].problem)], None).counts
    assert (counts.original.evidence, counts.families, counts.copies) == ((2, 1), (), 1)


def test_without_an_original_the_variants_choose_the_answer():
    counts = tally_with_gold([variant(f"ANSWER: {answer}", n) for n, answer in enumerate((8, 7, 7))], None).counts
    assert (counts.answer, counts.original, counts.is_solved) == ("7", None, True)
