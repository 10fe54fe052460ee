"""What data/README.md promises of the corpus."""

import polars as pl
from sklearn.metrics import roc_auc_score
from support import ROOT

import cot_analyzer
from cot_analyzer.io.classifiers import load_classifier
from cot_analyzer.io.problems import read_problems
from cot_analyzer.records import CaseKey
from cot_analyzer.training.case_tables import read_labels
from cot_analyzer.training.dataset import FeatureRow, problem_hashes
from cot_analyzer.verdict.classifier import SHIPPED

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


def test_the_shipped_classifier_has_seen_no_demo_template():
    def marks(name):
        rows = [FeatureRow(CaseKey("", "", p.problem_id), {}, group=p.group) for p in read_problems(CORPUS / name)]
        return {mark for row in rows for mark in problem_hashes(row)}

    seen = set(load_classifier(SHIPPED).training["problems"])
    assert seen.isdisjoint(marks("demo.toml")) and not seen.isdisjoint(marks("templates.toml"))


def test_the_shipped_classifier_keeps_its_quality():
    """It was trained on these cases, so this only guards against a feature that has changed under it."""
    labels = pl.read_csv(CORPUS / "labels.csv").drop_nulls("is_robust").select("problem_id", label="is_robust")
    probes = pl.read_parquet(CORPUS / "rollouts.parquet").filter(role="probe").drop("gold")
    verdicts = cot_analyzer.score(probes).join(labels, on="problem_id")
    assert roc_auc_score(verdicts["label"], verdicts["p_robust"]) > 0.72
    assert verdicts.filter(verdict="spurious")["label"].mean() < 0.2
    assert "spurious" not in verdicts.filter(pl.col("worst_family").is_null())["verdict"]
