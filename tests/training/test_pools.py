import random

import numpy as np
import polars as pl
import pytest
from support import cli, record, rollout

import cot_analyzer
from cot_analyzer import UserError
from cot_analyzer.io.classifiers import load_classifier
from cot_analyzer.training.draws import draws


def graded(originals=12, variants=20, samples=1):
    families = {"original": (1, originals), "typos": (variants, samples), "distract": (variants, samples)}
    return [
        rollout(f"{name} {variant} {sample}", perturbation=name, variant=str(variant), sample=sample)
        for name, (several, each) in families.items()
        for variant in range(several)
        for sample in range(each)
    ]


def pool(cases=24, model_id="m"):
    """On odd-numbered problems, distractors mostly go wrong, and the traces are longer."""
    rng = random.Random(model_id)
    return pl.DataFrame(
        record(model_id=model_id, problem_id=f"p{case}", perturbation=family, gold="7")
        | {"variant": "0" if family == "original" else str(n), "sample": n}
        | {"text": "So it goes. " * (rng.randint(1, 9) + 6 * (case % 2)) + f"ANSWER: {8 if wrong else 7}"}
        for case in range(cases)
        for family in ("original", "typos", "distract")
        for n in range(10)
        for wrong in [case % 2 and family == "distract" and rng.random() < 0.8]
    )


def test_draws_come_in_many_sizes_and_leave_the_rest_to_the_label():
    rollouts = graded()
    found = list(draws(rollouts, [True] * len(rollouts), 0))
    assert {0, 1, 2, 4, 8} <= {sum(not rollouts[index].is_original for index in draw.probes) for draw in found}
    for draw in found:
        assert len(draw.probes) + sum(map(len, draw.label_grades.values())) == len(rollouts)
        assert (
            len(draw.label_grades["original"]) >= 6
            and min(len(draw.label_grades[name]) for name in ("typos", "distract")) >= 10
        )


def test_no_probe_decides_its_own_label():
    rollouts = graded(variants=4, samples=3)
    for number, draw in enumerate(draws(rollouts, [True] * len(rollouts), 0)):
        asked = {rollouts[index].slot[:2] for index in draw.probes} - {("original", "0")}
        spoilt = [index not in draw.probes and each.slot[:2] not in asked for index, each in enumerate(rollouts)]
        assert list(draws(rollouts, spoilt, 0))[number].label_grades == draw.label_grades


def test_draws_follow_the_seed_and_not_the_order():
    def drawn(rollouts, seed):
        return [{rollouts[index].text for index in draw.probes} for draw in draws(rollouts, [True] * 52, seed)]

    assert drawn(graded(), 0) == drawn(graded()[::-1], 0) != drawn(graded(), 1)


def test_a_lone_original_is_a_probe_and_must_be_right():
    rollouts = graded(originals=1)
    assert {(0 in draw.probes, draw.label.base_accuracy) for draw in draws(rollouts, [True] * 41, 0)} == {(True, 1)}
    assert list(draws(rollouts, [False] + [True] * 40, 0)) == []


def test_a_pool_in_several_files_trains_without_labels(tmp_path):
    files = [tmp_path / f"{name}.csv" for name in ("original", "typos", "distract")]
    for file in files:
        pool().filter(perturbation=file.stem).rename({"text": "reply"}).write_csv(file)
    done = cli("train", *files, "--column", "text=reply", "--out", tmp_path / "model")
    assert done.returncode == 0 and "from 24 of its 24 cases" in done.stderr, done.stderr
    assert "log_trace_chars" in [spec.feature for spec in load_classifier(tmp_path / "model").inputs]
    verdicts = cot_analyzer.score(pool(4, "another"), model=tmp_path / "model")
    assert verdicts["verdict"].to_list() == ["robust", "spurious"] * 2


def test_evaluate_shows_what_more_probes_give(tmp_path):
    result = cot_analyzer.evaluate(pool(), out=tmp_path)
    figure = dict(result.select("method", "within_auroc").rows())
    assert figure["cot-analyzer"] > figure["counts alone"] > 0.6 and figure["LightGBM alone"] > 0.8
    brier = pl.read_csv(tmp_path / "probes.csv").filter(method="counts alone").sort("probes")["brier"]
    assert brier[0] == pytest.approx(0.25, abs=0.02) and brier[-1] < 0.15
    assert (tmp_path / "probes.png").read_bytes().startswith(b"\x89PNG")


def test_corpora_that_share_cases_are_told_apart_by_their_folders(tmp_path):
    tables, labels = [], []
    for name, robust in (("a", 0), ("b", 1)):
        (tmp_path / name).mkdir()
        odd = np.arange(12) % 2
        keys = pl.DataFrame({"model_id": "m", "problem_id": [f"p{n}" for n in range(12)]})
        keys.with_columns(log_trace_chars=5.0 + (odd != robust)).write_csv(tmp_path / name / "features.csv")
        keys.with_columns(is_robust=odd == robust).write_csv(tmp_path / name / "labels.csv")
        tables.append(tmp_path / name / "features.csv")
        labels.append(tmp_path / name / "labels.csv")
    result = cot_analyzer.train(tables, labels, tmp_path / "model").filter(method="shorter traces")
    assert result.select("corpus", "cases", "within_auroc").rows() == [
        ("all", 24, 1.0),
        ("a/labels.csv", 12, 1.0),
        ("b/labels.csv", 12, 1.0),
    ]


@pytest.mark.parametrize(
    ("given", "message"),
    [
        (pool(2).drop("gold"), "no `gold` answers"),
        (pool(2).filter(perturbation="original"), "No case of data frame gets a label"),
        (pl.DataFrame({"model_id": ["m"], "problem_id": ["p"], "log_steps": [1.0]}), "has no labels"),
    ],
)
def test_what_is_no_pool(tmp_path, given, message):
    with pytest.raises(UserError, match=message):
        cot_analyzer.train(given, out=tmp_path)
