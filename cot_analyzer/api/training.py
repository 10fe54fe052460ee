"""`train`: features and labels to a classifier."""

import logging
from collections import Counter
from dataclasses import replace

import numpy as np
import polars as pl

from cot_analyzer.api.examples import read_examples
from cot_analyzer.api.progress import progress
from cot_analyzer.api.settings import recipe_for_training, save_model
from cot_analyzer.errors import UserError
from cot_analyzer.featurize.declaration import FORCED, REPLAYS, SPACY
from cot_analyzer.featurize.extract import FEATURES
from cot_analyzer.learning.assumptions import with_assumed_references
from cot_analyzer.learning.dataset import Dataset, Pair, build_dataset, problem_marks
from cot_analyzer.learning.fit import FOLDS, Learner, fit, folds
from cot_analyzer.learning.validation import OURS, Prediction, baselines, cross_validate, summary
from cot_analyzer.recipe import Recipe, storable
from cot_analyzer.storage.files import PathLike, Sources

log = logging.getLogger(__name__)

ALL = "all"
_ABOUT_ENDINGS = ("truncated_share", "variant_truncated_share", "answer_first_position")


def train(
    features: Sources,
    labels: Sources | None = None,
    out: PathLike = "models/trained",
    *,
    for_bundle: bool = False,
    recipe: PathLike | Recipe | None = None,
    seed: int = 0,
) -> pl.DataFrame:
    """Saves a classifier in the folder `out`, and returns its cross-validated result beside the baselines.

    `features` are tables from `features`, which need `labels`, or pools of graded rollouts, which need none.

    `recipe` is how the probes were sampled, which the classifier keeps for `rollout`, `check` and the bundle.
    It defaults to the one that the features carry, or else to the preset `cpu` or, with `for_bundle`, `challenge`.

    Columns: `corpus`, `method`, `cases`, `within_auroc`, `pooled_auroc`, `balanced_accuracy`, `brier`, `lead`, each
    figure with `_low` and `_high`.
    """
    pairs = read_examples(features, labels, seed)
    probes = recipe_for_training(recipe, [row for row, _ in pairs], for_bundle)
    embedders = sorted({row.embedder for row, _ in pairs if row.embedder}) or [probes.embedder]
    if len(embedders) > 1:
        raise UserError(f"The features come from different embedders ({', '.join(embedders)}). Use one for all.")
    data, learner = build_dataset(pairs), learner_for(for_bundle, seed)
    splits = list(folds(data, FOLDS, seed))
    with progress("Training", 3) as advance:
        model = fit(data, learner)
        advance(1)
        predictions = {OURS: cross_validate(data, learner, splits)}
        advance(1)
        result = by_corpus(data, predictions | baselines(data, learner, splits))
    ours = result.filter(method=OURS).select("corpus", "cases", "within_auroc", "balanced_accuracy", "brier")
    training = {
        "data": _describe(pairs),
        "for_bundle": for_bundle,
        "cross_validated": ours.with_columns(pl.col(pl.Float64).round(3)).to_dicts(),
        "problems": sorted({mark for row, _ in pairs for mark in problem_marks(row)}),
    }
    what = "cases and draws" if data.drawn.any() else "cases"
    spurious, groups = (~data.robust).sum(), len(set(data.groups))
    log.info("Trained on %d %s (%d spurious) in %d groups of problems.", len(data), what, spurious, groups)
    if not model.inputs:
        log.warning("No feature of the traces helped, so this classifier judges by the counts of answers alone.")
    model = replace(model, recipe=replace(storable(probes), embedder=embedders[0]), training=training)
    save_model(with_assumed_references(model) if for_bundle else model, out)
    return result


def learner_for(for_bundle: bool, seed: int) -> Learner:
    """For the bundle, without what needs spaCy or replays, which it lacks, or would mean something else there.

    In saved corpora a cut-off trace is a rare runaway, and answers are forced early or never. Under the
    challenge's deadline most traces are cut off and end in a forced answer.
    """
    usable = [
        name
        for name in Learner().features
        if not (for_bundle and ({SPACY, FORCED, REPLAYS} & set(FEATURES[name].needs) or name in _ABOUT_ENDINGS))
    ]
    return Learner(usable, seed=seed)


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
