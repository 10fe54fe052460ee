"""How well the learner does on problems that it has not seen: the table and the plots of `evaluate`."""

import logging
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import polars as pl
from matplotlib.figure import Figure

from cot_analyzer.analysis.measuring import Measurer
from cot_analyzer.errors import UserError
from cot_analyzer.featurize.cutting import cut_short
from cot_analyzer.featurize.declaration import EMBEDDER
from cot_analyzer.io.figures import save_figure
from cot_analyzer.io.progress import progress
from cot_analyzer.io.rollouts import read_cases
from cot_analyzer.io.tables.files import expand
from cot_analyzer.io.tables.table import Sources
from cot_analyzer.io.tables.writing import write_table
from cot_analyzer.recipe import DEFAULT_EMBEDDER
from cot_analyzer.records import PROBE, Rollout
from cot_analyzer.training.dataset import Dataset, Pair, build_dataset, problem_hashes
from cot_analyzer.training.experiments import SHUFFLES, experiments, shuffled
from cot_analyzer.training.fit import FOLDS, folds
from cot_analyzer.training.plots import draw_plots, draw_probes_plot
from cot_analyzer.training.results import by_corpus, learner_for
from cot_analyzer.training.validation import (
    COUNTS_ALONE,
    OURS,
    PLAIN_SUM,
    Prediction,
    baselines,
    by_probes,
    cross_validate,
    fit_or_counts,
    predict,
    predict_folds,
    signals,
)
from cot_analyzer.verdict.classifier import Classifier
from cot_analyzer.verdict.inputs import feature_matrix

log = logging.getLogger(__name__)

WRITTEN = ("results.csv", "probes.csv", "roc.png", "reliability.png", "importance.png", "probes.png")


class Evaluation(pl.DataFrame):
    """The table, with the plots `roc`, `reliability`, `importance` and `probes` in `figures`."""

    figures: dict[str, Figure]
    by_probes: pl.DataFrame

    def save(self, folder: Path) -> None:
        write_table(self, folder / "results.csv")
        write_table(self.by_probes.fill_nan(None), folder / "probes.csv")
        for name, figure in self.figures.items():
            save_figure(figure, folder / f"{name}.png")
        log.info("Wrote results.csv, probes.csv and four plots to %s.", folder)


def run_evaluation(
    saved: Classifier, pairs: list[Pair], rollouts: Sources | None, cut_at: Sequence[int], seed: int
) -> Evaluation:
    for_bundle = bool(saved.training.get("for_bundle"))
    data = build_dataset(pairs)
    learner = learner_for(for_bundle, seed, data)
    splits = list(folds(data, FOLDS, seed))
    models = [fit_or_counts(data.take(train), learner) for train, _ in splits]
    predictions = {OURS: predict_folds(models, data, splits)}
    predictions |= baselines(data, learner, splits)
    predictions |= _of_saved_model(saved, pairs, data)
    if rollouts is None:
        log.info("Add --rollouts to see how the result holds when traces are cut short.")
    else:
        for tokens, short in _cut(rollouts, pairs, data, models, cut_at).items():
            p_robust = np.where(data.drawn, np.nan, predict_folds(models, short, splits).p_robust)
            predictions[f"cut at {tokens} tokens"] = Prediction(p_robust, p_robust)
            plain = np.where(data.drawn, np.nan, signals(short)[PLAIN_SUM])
            predictions[f"cut at {tokens} tokens, {PLAIN_SUM}"] = Prediction(plain, np.full(len(data), np.nan))

    work = list(experiments(data, learner, splits))
    controls = []
    with progress("Evaluating", len(work) + SHUFFLES) as advance:
        for experiment in work:
            predictions |= experiment()
            advance(1)
        for number in range(1, SHUFFLES + 1):
            noise = shuffled(data, seed + number)
            controls.append(by_corpus(noise, {f"shuffled labels {number}": cross_validate(noise, learner, splits)}))
            advance(1)

    table = pl.concat([by_corpus(data, predictions), *controls], how="diagonal_relaxed")
    result = Evaluation(pl.concat(table.partition_by("corpus", maintain_order=True)))
    result.by_probes = pl.DataFrame(by_probes(data, {name: predictions[name] for name in (OURS, COUNTS_ALONE)}))
    result.figures = draw_plots(data, predictions[OURS], predictions[PLAIN_SUM], _importance(saved, data))
    result.figures["probes"] = draw_probes_plot(result.by_probes)
    return result


def _of_saved_model(saved: Classifier, pairs: list[Pair], data: Dataset) -> dict[str, Prediction]:
    p_robust = predict(saved, data)
    trained_on = set(saved.training.get("problems", ()))
    seen = sum(not trained_on.isdisjoint(problem_hashes(row)) for row, _ in pairs)
    name = f"saved model (has seen {seen} cases' problems)" if seen else "saved model"
    return {name: Prediction(p_robust, p_robust)}


def _importance(saved: Classifier, data: Dataset) -> dict[str, float]:
    """Each input's mean absolute contribution to the log odds."""
    contributions = saved.assess_traces(data.values, data.llms.tolist(), data.varied).contributions
    sizes = np.abs(contributions).mean(axis=0)
    return {spec.feature: float(size) for spec, size in zip(saved.inputs, sizes, strict=True)}


def _cut(
    rollouts: Sources, pairs: list[Pair], data: Dataset, models: list[Classifier], cuts: Sequence[int]
) -> dict[int, Dataset]:
    """The data with the labelled cases' traces cut. Draws from pools stay as they are."""
    embedder = None
    if any(model.needs(EMBEDDER) for model in models):
        embedder = next((row.embedder for row, _ in pairs if row.embedder), DEFAULT_EMBEDDER)
    measurer = Measurer({group for model in models for group in model.groups}, embedder)
    rows = np.flatnonzero(~data.drawn)
    cases = _rollouts_of([pairs[row] for row in rows], rollouts)
    cut = {}
    for tokens in cuts:
        values, counts = data.values.copy(), data.counts.tolist()
        with progress("Computing features", len(cases)) as advance:
            for row, case in zip(rows, cases, strict=True):
                measured = measurer.measure([cut_short(rollout, tokens) for rollout in case])
                values[row] = feature_matrix([measured.values])[0]
                counts[row] = measured.counts
                advance(1)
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
