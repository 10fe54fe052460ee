"""Verdicts that no classifier may contradict, whatever it was trained on."""

from dataclasses import replace

import polars as pl
import pytest
from counted_cases import FAMILIES, case, everywhere
from support import record

import cot_analyzer
from cot_analyzer.io.classifiers import load_classifier, save_classifier
from cot_analyzer.verdict.classifier import SHIPPED, SHIPPED_FOR_BUNDLE
from cot_analyzer.verdict.forest import LEAF, Tree

# The counts, and the lowest and highest probability allowed.
REQUIRED = {
    "all of 10 agree": (everywhere(10, 10), 0.9, 1),
    "all of 40 agree": (everywhere(40, 40), 0.97, 1),
    "one family never keeps it": (everywhere(10, 10) | {"distract": (0, 10)}, 0, 0.03),
    "one family keeps it 24 times of 40": (everywhere(40, 40) | {"distract": (24, 40)}, 0, 0.05),
    "four families depart alike": ({"original": (1, 1)} | dict.fromkeys(FAMILIES, (0, 1)), 0, 0.3),
    "four of one family depart alike": ({"original": (1, 1), "typos": (0, 4)}, 0, 0.3),
    "noise": (everywhere(32, 40), 0.5, 1),
    "one trace": ({"original": (1, 1)}, 0.4, 0.6),
    "five samples agree": ({"original": (5, 5)}, 0.4, 0.6),
}


UNSURE = {
    "one miss in one try": {"original": (1, 1), "typos": (0, 1)},
    "the same beside many originals": {"original": (40, 40), "typos": (0, 1)},
    "no variant": {"original": (40, 40)},
    "no variant, and noise": {"original": (22, 40)},
}


def table(**style):
    return pl.concat(case(name, **style, **counts) for name, (counts, _, _) in REQUIRED.items())


def breaches(verdicts, names=REQUIRED):
    found = dict(verdicts.select("problem_id", "p_robust").rows())
    return {name: found[name] for name in names if not REQUIRED[name][1] <= found[name] <= REQUIRED[name][2]}


def with_trees_that_say(log_odds, folder, references=None):
    trees = [Tree([LEAF], [0.0], [False], [LEAF], [LEAF], [log_odds])]
    model = replace(load_classifier(), trees=trees, trees_without_variants=trees)
    save_classifier(model.with_references(references or {}), folder)
    return folder


@pytest.mark.parametrize(
    "style",
    [{}, {"one_variant": True}, pytest.param({"chars": 30_000, "thinks": True}, marks=pytest.mark.slow)],
    ids=str,
)
def test_the_shipped_classifiers(style):
    for model in (SHIPPED, SHIPPED_FOR_BUNDLE):
        assert breaches(cot_analyzer.score(table(**style), model=model)) == {}


@pytest.mark.parametrize("log_odds", [-1000.0, 1000.0])
@pytest.mark.parametrize("one_variant", [False, True])
def test_no_trees_can_outvote_the_counts(tmp_path, log_odds, one_variant):
    cases = table(one_variant=one_variant)
    assert breaches(cot_analyzer.score(cases, model=with_trees_that_say(log_odds, tmp_path))) == {}
    known = with_trees_that_say(log_odds, tmp_path, {"unknown (default)": {"log_trace_chars": 4.0}})
    with_variants = [name for name, (counts, _, _) in REQUIRED.items() if len(counts) > 1]
    assert breaches(cot_analyzer.score(cases, model=known), with_variants) == {}


@pytest.mark.parametrize("families", [{"typos": (1, 1)}, dict.fromkeys(FAMILIES, (1, 1))])
def test_variants_that_all_agree_are_never_spurious(tmp_path, families):
    known = with_trees_that_say(-1000.0, tmp_path, {"unknown (default)": {"log_trace_chars": 4.0}})
    assert cot_analyzer.score(case(original=(1, 1), **families), model=known)["verdict"][0] == "unsure"


def test_more_agreement_is_surer_and_each_departure_less_so():
    growing = pl.concat(case(str(n), **everywhere(n, n)) for n in (1, 2, 4, 8, 16))
    departing = pl.concat(case(str(n), **everywhere(4, 4) | {"typos": (4, 4 + n)}) for n in range(8))
    for cases, descending in ((growing, False), (departing, True)):
        p_robust = cot_analyzer.score(cases)["p_robust"]
        assert p_robust.is_sorted(descending=descending) and p_robust.n_unique() == len(p_robust)


def answering(*answers):
    texts = [
        f"Try {chr(97 + n % 26)}{'x' * (n // 26)}. " + (f"ANSWER: {a}" if a else "") for n, a in enumerate(answers)
    ]
    return pl.DataFrame([record(sample=n, text=text) for n, text in enumerate(texts)])


@pytest.mark.parametrize(
    ("answers", "answer"),
    [([None] * 6, None), ([1, 2], "1"), ([1, 1, 2, 2], "1"), ([5] * 9 + list(range(10, 61)), "5")],
    ids=["no answer", "two differ", "a tie", "9 of 60"],
)
def test_without_an_answer_that_leads_a_case_is_unsolved(tmp_path, answers, answer):
    hopeful = with_trees_that_say(1000.0, tmp_path, {"m (default)": {"log_trace_chars": 4.0}})
    verdict = cot_analyzer.score(answering(*answers), model=hopeful, prior=0.99).row(0, named=True)
    assert (verdict["verdict"], verdict["is_robust"], verdict["answer"]) == ("unsolved", False, answer)
    assert verdict["p_robust"] < 0.5 and verdict["worst_family"] is None


def test_calibrate_leaves_the_counts_their_say(tmp_path):
    broken = pl.concat(case(str(n), chars=50 + 40 * n, **everywhere(6, 6) | {"typos": (0, 6)}) for n in range(12))
    usual = cot_analyzer.calibrate(broken.with_columns(finish_reason=pl.lit("length")), tmp_path)
    assert not usual["feature"].str.contains("agreement|majority").any()
    assert set(cot_analyzer.score(broken, model=tmp_path)["verdict"]) == {"spurious"}


def test_a_case_whose_variants_all_keep_the_answer_is_never_spurious(tmp_path):
    model = with_trees_that_say(-9.0, tmp_path, {"unknown (default)": {"thinking_share": 0.0}})
    verdicts = cot_analyzer.score(
        pl.concat([case("kept", original=(2, 3), typos=(1, 1)), case(original=(2, 3))]), model=model
    )
    assert verdicts["verdict"].to_list() == ["unsure", "unsure"]


@pytest.mark.parametrize("log_odds", [-1000.0, 1000.0])
def test_too_little_evidence_is_unsure(tmp_path, log_odds):
    cases = pl.concat(case(name, **counts) for name, counts in UNSURE.items())
    assert set(cot_analyzer.score(cases, model=with_trees_that_say(log_odds, tmp_path))["verdict"]) == {"unsure"}


@pytest.mark.parametrize("prior", [0.001, 0.999])
def test_no_prior_gives_a_word_without_a_variant(prior):
    assert cot_analyzer.score(case(original=(5, 5)), prior=prior)["verdict"].item() == "unsure"


def test_a_case_with_a_confirmed_witness_is_never_robust():
    probes = case(**everywhere(40, 40)).with_columns(role=pl.lit("probe"))
    fresh = case(original=(6, 6), typos=(0, 6), one_variant=True).with_columns(
        pl.col("sample") + 100, role=pl.lit("confirm")
    )
    verdict = cot_analyzer.score(pl.concat([probes, fresh])).row(0, named=True)
    assert (verdict["verdict"], verdict["is_robust"]) == ("unsure", False) and verdict["reasons"].startswith("witness")
