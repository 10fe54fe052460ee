"""A saved file of every stored format, which every later release must open whole. They are never regenerated."""

import json
import shutil
from collections import Counter

import polars as pl
import pytest
from support import DATA

import cot_analyzer
from cot_analyzer.codabench.budget import Budget
from cot_analyzer.codabench.entry import Entry
from cot_analyzer.featurize.case import Case
from cot_analyzer.featurize.counting import count_answers
from cot_analyzer.io.classifiers import load_classifier
from cot_analyzer.io.rollouts import read_cases, read_rollouts
from cot_analyzer.io.sources.rollout_rows import rollout_frame
from cot_analyzer.training.case_tables import read_features, read_labels
from cot_analyzer.verdict.classifier import SHIPPED, SHIPPED_FOR_BUNDLE


@pytest.mark.slow
def test_a_run_with_its_features_labels_and_classifier():
    old = DATA / "v1"
    (features,) = read_features(old / "features.parquet")
    now = cot_analyzer.features(old / "run").row(0, named=True)
    assert {name: now[name] for name in features.values} == pytest.approx(features.values, abs=1e-5)
    assert (
        read_labels(old / "labels.csv")[0].fingerprints == read_labels(cot_analyzer.label(old / "run"))[0].fingerprints
    )
    expected = pl.read_csv(old / "verdicts.csv")["p_robust"].to_list()
    assert cot_analyzer.score(old / "run", model=old / "model")["p_robust"].to_list() == pytest.approx(expected)


@pytest.mark.parametrize("name", ["rollouts.csv", "rollouts.jsonl"])
def test_rollouts_as_text(name):
    probes = [rollout for rollout in read_rollouts(DATA / "v1/run") if rollout.role == "probe"][:2]
    assert rollout_frame(read_rollouts(DATA / "v1" / name)).equals(rollout_frame(probes))


def test_rescored_rollouts():
    pairs = zip(*(read_rollouts(DATA / "v1" / name) for name in ("rescored.parquet", "rollouts.jsonl")), strict=True)
    for rescored, sampled in pairs:
        assert (rescored.fingerprint, rescored.logprobs_model) == (sampled.fingerprint, sampled.key.model_id)
        assert rescored.top_logprobs == pytest.approx(sampled.top_logprobs, abs=1e-3)


def test_a_classifier_of_format_1_stays_one_when_it_is_saved_again():
    saved = (DATA / "v1/model/model.json").read_text()
    again, before = json.loads(load_classifier(DATA / "v1/model").to_json()), json.loads(saved)
    assert again | {"recipe": None} == before | {"recipe": None}


def test_a_classifier_of_format_2_and_features_with_counts():
    expected = pl.read_csv(DATA / "v2/verdicts.csv")["p_robust"].to_list()
    assert cot_analyzer.score(DATA / "v1/run", model=DATA / "v2/model")["p_robust"].to_list() == pytest.approx(expected)
    (features,) = read_features(DATA / "v2/features.csv")
    assert features.counts == count_answers(Case(*read_cases(DATA / "v1/run", "probe").values()))


def test_a_bundles_settings(tmp_path):
    for name in ("bundle.json", "model/model.json"):
        shutil.copy(DATA / "v1" / name, tmp_path)
    assert Budget(160, 3600, 0.1, 7) in vars(Entry.from_folder(tmp_path, 0)).values()


def test_a_run_of_version_2_with_replays_and_a_witness():
    rollouts = read_rollouts(DATA / "v2/run")
    assert Counter(rollout.role for rollout in rollouts) == {"probe": 34, "confirm": 12}
    assert [len(rollout.replays) for rollout in rollouts if rollout.replays] == [4, 4]
    witnesses = dict(cot_analyzer.score(DATA / "v2/run", model=DATA / "v2/model")["problem_id", "witness"].rows())
    assert witnesses["garden-0"] is None and "cycles 3 meters a week" in witnesses["rope-0"]


def test_a_classifier_of_format_3_with_one_for_unfinished_thinking():
    saved, model = DATA / "v3", load_classifier(DATA / "v3/model")
    verdicts = cot_analyzer.score([saved / "rollouts.parquet", DATA / "v1/run"], model=saved / "model")
    assert verdicts["p_robust"].to_list() == pytest.approx(pl.read_csv(saved / "verdicts.csv")["p_robust"].to_list())
    assert "reached_agreement" in model.for_unfinished.features and not model.knows_solved


def test_tables_with_counts_of_guesses_and_fingerprints_of_texts():
    (features,) = read_features(DATA / "v3/features.csv")
    (rollouts,) = read_cases(DATA / "v3/rollouts.parquet", "probe").values()
    assert features.counts == count_answers(Case(rollouts)) and features.values["past_guess_share"] == 3 / 4
    assert features.fingerprints.numbered_texts == {rollout.text_fingerprint for rollout in rollouts}
    (label,), (now,) = read_labels(DATA / "v3/labels.csv"), read_labels(cot_analyzer.label(DATA / "v1/run"))
    assert label.fingerprints.numbered_texts
    assert (label.is_robust, vars(label.fingerprints)) == (now.is_robust, vars(now.fingerprints))


def test_the_shipped_classifiers_are_saved_again_as_they_are():
    for folder in (SHIPPED, SHIPPED_FOR_BUNDLE):
        assert load_classifier(folder).to_json() == (folder / "model.json").read_text()
