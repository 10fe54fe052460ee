"""`evaluate`: how well the learner does on problems that it has not seen."""

import logging
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import polars as pl

from cot_analyzer.api.cases import measure_for
from cot_analyzer.api.progress import progress
from cot_analyzer.api.settings import resolve_model
from cot_analyzer.api.training import by_corpus, learner_for
from cot_analyzer.errors import UserError
from cot_analyzer.featurize.cutting import cut_short
from cot_analyzer.learning.classifier import Classifier
from cot_analyzer.learning.dataset import Dataset, FeatureRow, build_dataset, feature_matrix, join, problem_marks
from cot_analyzer.learning.experiments import SHUFFLES, experiments, shuffled
from cot_analyzer.learning.fit import FOLDS, folds
from cot_analyzer.learning.validation import (
    OURS,
    PLAIN_SUM,
    Prediction,
    baselines,
    cross_validate,
    fit_or_none,
    predict,
    predict_folds,
    signals,
)
from cot_analyzer.records import PROBE
from cot_analyzer.storage.case_tables import read_features, read_labels
from cot_analyzer.storage.files import PathLike, Sources
from cot_analyzer.storage.rollouts import open_cases
from cot_analyzer.storage.writing import write_table

log = logging.getLogger(__name__)

CUTS = (2048, 512)


def evaluate(
    features: Sources,
    labels: Sources,
    *,
    model: PathLike | None = None,
    out: PathLike | None = None,
    rollouts: Sources | None = None,
    cut_at: Sequence[int] = CUTS,
    seed: int = 0,
) -> pl.DataFrame:
    """A row per corpus and method. With `out`, that folder gets the table and the plots.

    Every row but "saved model" retrains in grouped folds, as `model` was trained. With the cases' `rollouts`,
    the held-out cases are also scored with their traces cut at each number of tokens in `cut_at`.
    """
    if out is not None and Path(out).suffix in (".csv", ".jsonl", ".parquet"):
        raise UserError(f"--out is a folder here, for the table and the plots. Give one in place of {out}.")
    saved = resolve_model(model)
    pairs = join(read_features(features), read_labels(labels))
    data, learner = build_dataset(pairs), learner_for(bool(saved.training.get("for_bundle")), seed)
    splits = list(folds(data, FOLDS, seed))
    models = [fit_or_none(data.take(train), learner) for train, _ in splits]
    predictions = {OURS: predict_folds(models, data, splits)} | baselines(data, learner, splits)
    known = set(saved.training.get("problems", ()))
    seen = sum(not known.isdisjoint(problem_marks(row)) for row, _ in pairs)
    as_saved = predict(saved, data)
    predictions[f"saved model (has seen {seen} cases' problems)" if seen else "saved model"] = Prediction(
        as_saved, as_saved
    )
    if rollouts is None:
        log.info("Add --rollouts to see how the result holds when traces are cut short.")
    else:
        for tokens, short in _cut(rollouts, [row for row, _ in pairs], data, models, cut_at).items():
            predictions[f"cut at {tokens} tokens"] = predict_folds(models, short, splits)
            plain = signals(short)[PLAIN_SUM]
            predictions[f"cut at {tokens} tokens, {PLAIN_SUM}"] = Prediction(plain, np.full(len(data), np.nan))
    work = list(experiments(data, learner, splits))
    tables = []
    with progress("Evaluating", len(work) + SHUFFLES) as advance:
        for experiment in work:
            predictions |= experiment()
            advance(1)
        for number in range(1, SHUFFLES + 1):
            noise = shuffled(data, seed + number)
            tables.append(by_corpus(noise, {f"shuffled labels {number}": cross_validate(noise, learner, splits)}))
            advance(1)
    result = pl.concat([by_corpus(data, predictions), *tables], how="diagonal_relaxed")
    result = pl.concat(result.partition_by("corpus", maintain_order=True))
    if out is not None:
        from cot_analyzer.storage.plots import write_plots

        write_table(result, Path(out) / "results.csv")
        sizes = np.abs(saved.assess(data.values, data.llms.tolist()).contributions).mean(axis=0)
        importance = {spec.feature: float(size) for spec, size in zip(saved.inputs, sizes, strict=True)}
        write_plots(Path(out), data, predictions[OURS], predictions[PLAIN_SUM], importance)
        log.info("Wrote results.csv, roc.png, reliability.png and importance.png to %s.", out)
    return result


def _cut(
    rollouts: Sources, rows: list[FeatureRow], data: Dataset, models: list[Classifier | None], cuts: Sequence[int]
) -> dict[int, Dataset]:
    keys, trained = [row.key for row in rows], [model for model in models if model]
    embedder = next((row.embedder for row in rows if row.embedder), None)
    cut = {}
    with open_cases(rollouts, PROBE) as cases:
        if absent := [key for key in keys if key not in cases]:
            raise UserError(f"--rollouts lacks {len(absent)} of the labelled cases, such as {tuple(absent[0])}.")
        for tokens in cuts:
            short = [[cut_short(rollout, tokens) for rollout in cases[key]] for key in keys]
            measured = measure_for(trained, short, embedder)
            cut[tokens] = replace(data, values=feature_matrix([values for _, values in measured]))
    return cut
