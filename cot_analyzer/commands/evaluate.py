"""`evaluate`: how well the learner does on problems that it has not seen."""

import logging
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import polars as pl
from matplotlib.figure import Figure

from cot_analyzer.analysis.measuring import measure_for
from cot_analyzer.errors import UserError
from cot_analyzer.featurize.counting import count_answers
from cot_analyzer.featurize.cutting import cut_short
from cot_analyzer.io.figures import save_figure
from cot_analyzer.io.outputs import check_outputs, reusable
from cot_analyzer.io.progress import progress
from cot_analyzer.io.rollouts import read_cases
from cot_analyzer.io.tables.files import PathLike, Sources, expand
from cot_analyzer.io.tables.writing import write_table
from cot_analyzer.records import PROBE, Rollout
from cot_analyzer.runs.settings import resolve_model
from cot_analyzer.training.dataset import Dataset, Pair, problem_marks
from cot_analyzer.training.examples import read_examples
from cot_analyzer.training.experiments import SHUFFLES, experiments, shuffled
from cot_analyzer.training.fit import FOLDS, folds
from cot_analyzer.training.plots import draw_plots, draw_probes_plot
from cot_analyzer.training.results import by_corpus, dataset_for, learner_for
from cot_analyzer.training.validation import (
    COUNTS_ALONE,
    OURS,
    PLAIN_SUM,
    Prediction,
    baselines,
    by_probes,
    cross_validate,
    fit_or_none,
    predict_folds,
    signals,
)
from cot_analyzer.verdict.classifier import Classifier
from cot_analyzer.verdict.inputs import feature_matrix

log = logging.getLogger(__name__)

CUTS = (2048, 512)
_WRITTEN = ("results.csv", "probes.csv", "roc.png", "reliability.png", "importance.png", "probes.png")


class Evaluation(pl.DataFrame):
    """The table, with the plots `roc`, `reliability`, `importance` and `probes` in `figures`."""

    figures: dict[str, Figure]


def evaluate(
    features: Sources,
    labels: Sources | None = None,
    *,
    model: PathLike | None = None,
    out: PathLike | None = None,
    rollouts: Sources | None = None,
    cut_at: Sequence[int] = CUTS,
    seed: int = 0,
) -> Evaluation:
    """A row per corpus and method. With `out`, that folder gets the table and the plots.

    The inputs are those of `train`. Every row but "saved model" retrains in grouped folds, as `model` was trained.
    With the cases' `rollouts`, the held-out cases are also scored with their traces cut at each number of tokens in
    `cut_at`.

    Columns: `corpus`, `method`, `cases`, `within_auroc`, `pooled_auroc`, `balanced_accuracy`, `brier`, `lead`, each
    figure with `_low` and `_high`. The frame's `.figures` holds the plots by name.
    """
    if out is not None and Path(out).suffix in (".csv", ".jsonl", ".parquet"):
        raise UserError(f"--out is a folder here, for the table and the plots. Give one in place of {out}.")
    features, labels, rollouts = reusable(features), reusable(labels), reusable(rollouts)
    if out is not None:
        check_outputs([Path(out, name) for name in _WRITTEN], rollouts, [features, labels])
    saved = resolve_model(model)
    pairs = read_examples(features, labels, seed)
    for_bundle = bool(saved.training.get("for_bundle"))
    data = dataset_for(pairs, for_bundle)
    learner = learner_for(for_bundle, seed, data)
    splits = list(folds(data, FOLDS, seed))
    models = [fit_or_none(data.take(train), learner) for train, _ in splits]
    predictions = {OURS: predict_folds(models, data, splits)} | baselines(data, learner, splits)
    known = set(saved.training.get("problems", ()))
    seen = sum(not known.isdisjoint(problem_marks(row)) for row, _ in pairs)
    assessed = saved.assess(data.values, data.llms.tolist(), counts=data.counts.tolist())
    as_saved = np.empty(len(data))
    for own, rows in saved.route(data.values):
        part = data.take(np.array(rows))
        as_saved[rows] = own.assess(part.values, part.llms.tolist(), counts=part.counts.tolist()).probability()
    predictions[f"saved model (has seen {seen} cases' problems)" if seen else "saved model"] = Prediction(
        as_saved, as_saved
    )
    if rollouts is None:
        log.info("Add --rollouts to see how the result holds when traces are cut short.")
    else:
        for tokens, short in _cut(rollouts, pairs, data, models, cut_at).items():
            p_robust = np.where(data.drawn, np.nan, predict_folds(models, short, splits).p_robust)
            predictions[f"cut at {tokens} tokens"] = Prediction(p_robust, p_robust)
            plain = np.where(data.drawn, np.nan, signals(short)[PLAIN_SUM])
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
    sizes = np.abs(assessed.contributions).mean(axis=0)
    importance = {spec.feature: float(size) for spec, size in zip(saved.inputs, sizes, strict=True)}
    by_size = pl.DataFrame(by_probes(data, {name: predictions[name] for name in (OURS, COUNTS_ALONE)}))
    evaluation = Evaluation(result)
    evaluation.figures = draw_plots(data, predictions[OURS], predictions[PLAIN_SUM], importance)
    evaluation.figures["probes"] = draw_probes_plot(by_size)
    if out is not None:
        write_table(result, Path(out) / "results.csv")
        write_table(by_size.fill_nan(None), Path(out) / "probes.csv")
        for name, figure in evaluation.figures.items():
            save_figure(figure, Path(out) / f"{name}.png")
        log.info("Wrote results.csv, probes.csv and four plots to %s.", out)
    return evaluation


def _cut(
    rollouts: Sources, pairs: list[Pair], data: Dataset, models: list[Classifier | None], cuts: Sequence[int]
) -> dict[int, Dataset]:
    """The data with the labelled cases' traces cut. Draws from pools stay as they are."""
    rows, trained = np.flatnonzero(~data.drawn), [model for model in models if model]
    embedder = next((row.embedder for row, _ in pairs if row.embedder), None)
    cases = _rollouts_of([pairs[row] for row in rows], rollouts)
    cut = {}
    for tokens in cuts:
        values, counts = data.values.copy(), data.counts.tolist()
        short = [[cut_short(rollout, tokens) for rollout in case] for case in cases]
        for row, (case, measured) in zip(rows, measure_for(trained, short, embedder), strict=True):
            values[row], counts[row] = feature_matrix([measured])[0], count_answers(case)
        cut[tokens] = replace(data, values=values).with_counts(counts)
    return cut


def _rollouts_of(pairs: list[Pair], rollouts: Sources) -> list[list[Rollout]]:
    """If corpora share a case, each one's rollouts lie in a folder of the same name as its labels'."""
    files, shared = expand(rollouts), len({row.key for row, _ in pairs}) < len(pairs)
    folders = [label.source.partition("/")[0] if shared else None for _, label in pairs]
    found = {}
    for folder in set(folders):
        own = [item for item in files if folder in (None, item.folder)]
        found[folder] = read_cases(own, PROBE) if own else {}
    keys = [(folder, row.key) for folder, (row, _) in zip(folders, pairs, strict=True)]
    absent = [key for folder, key in keys if key not in found[folder]]
    if absent:
        raise UserError(f"--rollouts lacks {len(absent)} of the labelled cases, such as {tuple(absent[0])}.")
    return [found[folder][key] for folder, key in keys]
