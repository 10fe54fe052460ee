"""Guesses, and the features of thinking that was cut off."""

import math
from dataclasses import replace

import polars as pl
import pytest
from pytest import approx
from support import record, rollout, trace

from cot_analyzer import score
from cot_analyzer.featurize import whole_length
from cot_analyzer.featurize.extract import extract
from cot_analyzer.io.classifiers import load_classifier
from cot_analyzer.records import ForcedAnswer
from cot_analyzer.traces.case import Case
from cot_analyzer.traces.tally import tally_with_gold
from cot_analyzer.verdict.classifier import SHIPPED, SHIPPED_FOR_BUNDLE

THINKING = "<think>Let me think."


def cut(*answers, text=THINKING, every=500, **fields):
    forced = tuple(ForcedAnswer(every * n, answer, None) for n, answer in enumerate(answers, 1))
    return rollout(text, **{"finish_reason": "length", "forced_answers": forced} | fields)


def finished(answer, *forced):
    return cut(*forced, text=f"{THINKING}</think>ANSWER: {answer}", finish_reason="stop")


@pytest.mark.parametrize(
    ("first", "others", "is_guess"),
    [
        (cut("42", "42"), [], True),
        (cut("13", "42"), [], False),
        (cut("13", "42"), [cut("42", "9")], True),
        (cut("42", "42"), [finished(42)], False),
        (cut("42", "42", text="<think>So 6 * 7 = 42. Let me check."), [], False),
        (cut("42", "42", text="<think>So the answer is 42. Let me check."), [], False),
        (cut("42", "42"), [replace(finished(42), perturbation="typos")], False),
        (cut("42"), [cut("42")], False),
        (cut("42", "42", every=2000), [], False),
        (cut("0"), [], True),
        (cut("13", "100.0"), [], True),
        (cut("0"), [finished(0)], False),
        (cut("0", text="<think>So 2 - 2 = 0. Then 3 + 5 = 8. Now"), [], True),
        (cut("0", text="<think>So 3 + 5 = 8. Then 8 - 8 = 0. Now"), [], False),
        (finished(0, "0"), [], False),
    ],
)
def test_what_is_a_guess(first, others, is_guess):
    case = Case([first, *others])
    (own,) = (each for each in case.originals if each.rollout.forced_answers is first.forced_answers)
    assert case.guesses.is_guessing(own) == is_guess


def test_a_variants_own_early_answer_is_no_departure():
    variants = [cut("9", "9", perturbation="typos", problem="1"), cut("9", "8", perturbation="rename", problem="2")]
    counts = tally_with_gold([finished(7), *variants], None).counts
    assert [(f.name, f.changed, f.guessed, f.forced) for f in counts.families] == [
        ("rename", 1, 0, 1),
        ("typos", 0, 1, 0),
    ]


def test_a_forced_answer_counts_in_full_and_a_guess_not_at_all():
    def log_odds(*variants):
        named = [
            vars(each) | {"perturbation": "typos", "variant": str(n), "problem": f"v{n}"}
            for n, each in enumerate(variants)
        ]
        return load_classifier().prior.log_odds(
            tally_with_gold([finished(7), *(rollout(**f) for f in named)], None).counts
        )

    assert log_odds(*[cut("5", "7")] * 4) == approx(log_odds(*[finished(7)] * 4))
    assert log_odds(*[cut("5", "8")] * 4) == approx(log_odds(*[finished(8)] * 4))
    assert log_odds(*[cut("0")] * 4) == log_odds() == approx(0)


def test_the_features_of_answers():
    paths = [cut("5", "5", "5", "5"), cut("5", "42", "42", "42"), cut("6", "6", "9", "42"), cut(None, None, "8", "0")]
    values = extract(Case([*paths, finished(42, "5", "42")]), ["stability"])
    assert values["finished_share"] == 1 / 5
    assert values["reached_agreement"] == values["past_guess_share"] == 3 / 5
    assert values["answer_settles_at"] == approx((1 + 1000 / 2000 + 1 + 1 + 1) / 5)
    assert values["guess_share"] == approx((1 + 0 + 1 / 3 + 1 / 3 + 0) / 5)


def test_traces_that_were_never_asked_say_nothing_of_agreement():
    values = extract(Case([cut(), cut()]), ["stability"])
    assert values["finished_share"] == 0 and math.isnan(values["reached_agreement"])


def test_the_anchor_is_the_most_repeated_result_that_is_not_given():
    text = "x = 3, x = 3, x = 3, x = 3, y = 12, so z =12 and w = -12. Also v = 12.5, and 12 again."
    assert whole_length.anchor(trace(text)) == 3


def test_the_whole_length():
    def tokens(text, **fields):
        return math.exp(whole_length.log_whole_tokens(trace(text, **fields)))

    assert tokens("ab " * 100, finish_reason="stop") == approx(100)
    assert tokens("a b", finish_reason="stop", tokens=("a", " b")) == approx(2)
    without_text = math.exp(whole_length.log_whole_tokens(Case([cut("1", "2")]).originals[0]))
    assert without_text == approx(1000 * math.exp(whole_length.USUAL_LOG_RATIO))
    lost, sure = "Wait, maybe that is wrong. ", "The answer is that x = 17. "
    assert tokens(lost * 100, finish_reason="length") > 2 * tokens(sure * 100, finish_reason="length") >= 2 * 900


def verdict(model, *paths, llm="Qwen/Qwen3.5-4B", problem="Find n."):
    rows = [
        record(model_id=llm, problem=problem, text=THINKING, sample=n, finish_reason="length")
        | {
            "forced_answers": [
                {"position": at, "answer": a} for at, a in zip((512, 2048, 4096, 5632), path, strict=True)
            ]
        }
        for n, path in enumerate(paths)
    ]
    return score(pl.DataFrame(rows), model=model).row(0, named=True)


@pytest.mark.parametrize("model", [SHIPPED, SHIPPED_FOR_BUNDLE], ids=["default", "bundle"])
def test_agreement_beyond_the_guess_is_robust_and_a_shared_guess_is_not(model):
    reached, guessed = (verdict(model, *[path] * 8) for path in (["24", "204", "204", "204"], ["24"] * 4))
    assert reached["is_robust"] and not guessed["is_robust"]
    assert "gave 204 all 8 times (8 of them cut off and forced to answer)" in reached["reasons"]
    assert "gave no answer (left out: 8 cut off with only a guess)" in guessed["reasons"]
    assert guessed["answer"] is None and (guessed["verdict"] == "unsolved") == (model == SHIPPED)


def test_for_the_bundle_a_case_without_an_answer_is_not_robust_unless_its_variants_reach_one():
    guesses = [{"position": at, "answer": "24"} for at in (100, 300)]
    row = record(model_id="Qwen/Qwen3.5-4B", text=THINKING, finish_reason="length", forced_answers=guesses)
    variants = [record(model_id="Qwen/Qwen3.5-4B", perturbation="typos", variant=str(n)) for n in range(8)]
    alone, beside = (score([row] * 8 + more, model=SHIPPED_FOR_BUNDLE)["p_robust"][0] for more in ([], variants))
    assert alone < 0.5 < beside


def test_for_the_bundle_the_problems_length_decides_nothing():
    paths = [["24", "30", "204", "204"]] * 8
    short, long = (verdict(SHIPPED_FOR_BUNDLE, *paths, problem="Find n + 2 * 3. " * times) for times in (1, 100))
    assert short["p_robust"] == long["p_robust"]


def test_the_same_progress_says_more_of_an_llm_that_usually_thinks_longer():
    paths = [["24", "30", str(200 + n // 2), str(200 + n // 4)] for n in range(8)]
    slow, quick = (
        verdict(SHIPPED_FOR_BUNDLE, *paths, llm=llm) for llm in ("Qwen/Qwen3.5-4B", "allenai/Olmo-3-7B-Think")
    )
    assert slow["p_robust"] > quick["p_robust"]
