"""What data/README.md promises of the corpus, and that saved files of every format still open."""

import json
import shutil

import polars as pl
import pytest
from support import DATA, ROOT

import cot_analyzer
from cot_analyzer.learning.classifier import SHIPPED, SHIPPED_FOR_BUNDLE, load_classifier
from cot_analyzer.learning.dataset import FeatureRow, problem_marks
from cot_analyzer.records import CaseKey
from cot_analyzer.storage.case_tables import read_features, read_labels
from cot_analyzer.storage.problems import read_problems
from cot_analyzer.storage.runs import open_run

CORPUS = ROOT / "data"


def test_the_labels_can_be_recomputed_and_both_classes_are_there():
    saved = {row.key: row.is_robust for row in read_labels(CORPUS / "labels.csv")}
    assert {row.key: row.is_robust for row in read_labels(cot_analyzer.label(CORPUS / "rollouts.parquet"))} == saved
    decided = [label for label in saved.values() if label is not None]
    assert len(decided) >= 150 and 0.25 <= sum(decided) / len(decided) <= 0.75


def test_probes_have_logprobs_and_forced_answers():
    probes = pl.read_parquet(CORPUS / "rollouts.parquet").filter(role="probe")
    assert set(probes["top_logprobs"].explode().list.len()) == {5}
    assert probes["forced_answers"].is_not_null().mean() > 0.95
    assert probes.filter(perturbation="original").group_by("problem_id").len()["len"].min() >= 2


def test_the_templates_give_the_corpus_problems():
    problems = read_problems(CORPUS / "templates.toml")
    asked = pl.read_parquet(CORPUS / "rollouts.parquet").filter(perturbation="original")
    assert {(p.problem_id, p.text, p.gold, p.group) for p in problems} == set(
        asked.select("problem_id", "problem", "gold", "group").rows()
    )
    assert len({problem.group for problem in problems}) >= 40


@pytest.mark.parametrize("folder", [SHIPPED, SHIPPED_FOR_BUNDLE])
def test_no_shipped_model_has_seen_a_demo_template(folder):
    def marks(name):
        rows = [FeatureRow(CaseKey("", "", p.problem_id), {}, group=p.group) for p in read_problems(CORPUS / name)]
        return {mark for row in rows for mark in problem_marks(row)}

    seen = set(load_classifier(folder).training["problems"])
    assert seen.isdisjoint(marks("demo.toml")) and not seen.isdisjoint(marks("templates.toml"))


def test_files_of_format_1_open_whole(tmp_path):
    """These files are never regenerated."""
    old = DATA / "v1"
    (features,) = read_features(old / "features.parquet")
    now = cot_analyzer.features(old / "run").row(0, named=True)
    assert {name: now[name] for name in features.values} == pytest.approx(features.values, abs=1e-5)
    assert (
        read_labels(old / "labels.csv")[0].fingerprints == read_labels(cot_analyzer.label(old / "run"))[0].fingerprints
    )
    expected = pl.read_csv(old / "verdicts.csv")["p_robust"].to_list()
    assert cot_analyzer.score(old / "run", model=old / "model")["p_robust"].to_list() == pytest.approx(expected)
    shutil.copytree(old / "run", tmp_path / "run")
    with open_run(tmp_path / "run", json.loads((old / "run/run.json").read_text())["settings"]) as run:
        assert [len(case) for case in run.saved().values()] == [55]
