"""`train`: features and labels to a classifier."""

import logging
from collections import Counter
from dataclasses import replace
from pathlib import Path

import numpy as np
import polars as pl

from cot_analyzer.api.examples import read_examples
from cot_analyzer.api.progress import progress
from cot_analyzer.api.settings import recipe_for_training, resolve_model, save_model
from cot_analyzer.errors import UserError
from cot_analyzer.featurize.declaration import REPLAYS, SPACY
from cot_analyzer.featurize.extract import FEATURES
from cot_analyzer.learning.classifier import MODEL_FILE
from cot_analyzer.learning.dataset import Dataset, Pair, build_dataset, problem_marks
from cot_analyzer.learning.fit import FOLDS, Learner, fit, folds
from cot_analyzer.learning.inputs import is_cut_off
from cot_analyzer.learning.references import measured_references
from cot_analyzer.learning.validation import OURS, Prediction, baselines, cross_validate, summary
from cot_analyzer.recipe import Recipe, storable
from cot_analyzer.storage.outputs import check_outputs, reusable
from cot_analyzer.tables.files import PathLike, Sources

log = logging.getLogger(__name__)

ALL = "all"
OFTEN_CUT_SHARE = 0.25


def train(
    features: Sources,
    labels: Sources | None = None,
    out: PathLike = "models/trained",
    *,
    for_bundle: bool = False,
    recipe: PathLike | Recipe | None = None,
    seed: int = 0,
    unfinished: PathLike | None = None,
) -> pl.DataFrame:
    """Saves a classifier in the folder `out`, and returns its cross-validated result beside the baselines.

    `features` are tables from `features`, which need `labels`, or pools of graded rollouts, which need none.

    `recipe` is how the probes were sampled, which the classifier keeps for `rollout`, `check` and the bundle.
    It defaults to the one that the features carry, or else to the preset `cpu` or, with `for_bundle`, `challenge`.

    `unfinished` is a classifier for the cases that a token cap cut off, which is saved inside the new one.

    Columns: `corpus`, `method`, `cases`, `within_auroc`, `pooled_auroc`, `balanced_accuracy`, `brier`, `lead`, each
    figure with `_low` and `_high`.
    """
    features, labels = reusable(features), reusable(labels)
    check_outputs([Path(out, MODEL_FILE)], features, [labels], [unfinished, recipe])
    attached = None if unfinished is None else replace(resolve_model(unfinished), knows_solved=False, training={})
    if attached and attached.prior is None:
        raise UserError(f"{unfinished} is a classifier of format 1, which cannot judge for another. Train it again.")
    pairs = read_examples(features, labels, seed)
    probes = recipe_for_training(recipe, [row for row, _ in pairs], for_bundle)
    embedders = sorted({row.embedder for row, _ in pairs if row.embedder}) or [probes.embedder]
    if len(embedders) > 1:
        raise UserError(f"The features come from different embedders ({', '.join(embedders)}). Use one for all.")
    data = dataset_for(pairs, for_bundle)
    learner = learner_for(for_bundle, seed, data)
    splits = list(folds(data, FOLDS, seed))
    with progress("Training", 3) as advance:
        model = fit(data, learner)
        advance(1)
        predictions = {OURS: cross_validate(data, learner, splits)}
        advance(1)
        result = by_corpus(data, predictions | baselines(data, learner, splits))
    what = "cases and draws" if data.drawn.any() else "cases"
    spurious, groups = (~data.robust).sum(), len(set(data.groups))
    log.info("Trained on %d %s (%d spurious) in %d groups of problems.", len(data), what, spurious, groups)
    if not model.inputs:
        log.warning("No feature of the traces helped, so this classifier judges by the counts of answers alone.")
    model = replace(
        model,
        recipe=replace(storable(probes), embedder=embedders[0]),
        training=describe_training(pairs, result, for_bundle),
        for_unfinished=attached and replace(attached, recipe=Recipe(), for_unfinished=None),
        knows_solved=for_bundle,
    )
    save_model(model, out)
    return result


def dataset_for(pairs: list[Pair], for_bundle: bool) -> Dataset:
    data = build_dataset(pairs)
    return data.known_solved() if for_bundle else data


def learner_for(for_bundle: bool, seed: int, data: Dataset | None = None) -> Learner:
    """The features of unfinished thinking are offered for the bundle, and where many cases were cut off.

    The bundle lacks spaCy and replays. Its test has each problem as often robust as spurious, so nothing that is read
    off the problem alone may count.
    """
    offered = list(Learner().features)
    if for_bundle or (data is not None and is_cut_off(data.values).mean() >= OFTEN_CUT_SHARE):
        offered += [name for name, feature in FEATURES.items() if feature.for_unfinished]
    if not for_bundle:
        return Learner(offered, seed=seed)
    usable = [name for name in offered if not (FEATURES[name].of_problem or {SPACY, REPLAYS} & {*FEATURES[name].needs})]
    return Learner(usable, seed=seed, references=measured_references())


def describe_training(pairs: list[Pair], result: pl.DataFrame, for_bundle: bool) -> dict[str, object]:
    """What a saved classifier says of its data, and of its `result` from `by_corpus`."""
    ours = result.filter(method=OURS).select("corpus", "cases", "within_auroc", "balanced_accuracy", "brier")
    return {
        "data": _describe(pairs),
        "for_bundle": for_bundle,
        "cross_validated": ours.with_columns(pl.col(pl.Float64).round(3)).to_dicts(),
        "problems": sorted({mark for row, _ in pairs for mark in problem_marks(row)}),
    }


def by_corpus(data: Dataset, predictions: dict[str, Prediction]) -> pl.DataFrame:
    """Figures for all cases and, if labels came from several sources, for each.

    Beside labelled cases, the many draws from pools do not count for all.
    """
    parts = {ALL: np.flatnonzero(data.drawn.all() | ~data.drawn)}
    if len(sources := sorted(set(data.sources.tolist()))) > 1:
        parts |= {source: np.flatnonzero(data.sources == source) for source in sources}
    rows = [{"corpus": name} | row for name, part in parts.items() for row in summary(data, predictions, part)]
    return pl.DataFrame(rows, infer_schema_length=None).with_columns(pl.col(pl.Null).cast(pl.Float64))


def _describe(pairs: list[Pair]) -> list[dict[str, object]]:
    described: list[dict[str, object]] = []
    for source, cases in sorted(Counter(label.source for _, label in pairs).items()):
        own = [label for _, label in pairs if label.source == source]
        described.append(
            {
                "labels": source,
                "cases": cases,
                "spurious": sum(not label.is_robust for label in own),
                "llms": sorted({label.key.model_id for label in own}),
                "label_families": sorted({family for label in own for family in label.families}),
            }
        )
    return described
