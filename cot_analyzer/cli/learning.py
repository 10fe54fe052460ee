"""The commands that start from features and labels."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

import cot_analyzer
from cot_analyzer.cli import options, tables
from cot_analyzer.commands.printing import print_table, say

if TYPE_CHECKING:
    import polars as pl

    from cot_analyzer.io.tables.files import Sources

Features = Annotated[
    list[str], Argument(metavar="FEATURES_OR_POOLS...", help="Tables written by `features`, or rollouts with gold.")
]
Labels = Annotated[list[str] | None, Option(help="A table of labels; repeat for several. A pool needs none.")]
ForBundle = Annotated[bool, Option("--for-bundle", help="Use only what the challenge's runtime can compute.")]


def train(
    features: Features,
    labels: Labels = None,
    out: Annotated[Path, Option(help="The classifier's folder.")] = Path("models/trained"),
    for_bundle: ForBundle = False,
    recipe: Annotated[
        str | None, Option(help="The preset or TOML file that sampled the probes. Default: the features' own.")
    ] = None,
    seed: options.Seed = 0,
    unfinished: Annotated[
        Path | None, Option(help="A classifier that is to judge the cases that a token cap cut off.")
    ] = None,
    column: tables.Columns = None,
    constant: tables.Constants = None,
    skip_bad_rows: tables.SkipBadRows = False,
) -> None:
    """Train a classifier, and print its cross-validated result beside the baselines."""
    cases, labelled = _inputs(features, labels, column, constant, skip_bad_rows)
    result = cot_analyzer.train(
        cases, labelled, out, for_bundle=for_bundle, recipe=recipe, seed=seed, unfinished=unfinished
    )
    print_results(result)


def evaluate(
    features: Features,
    labels: Labels = None,
    model: options.Model = None,
    out: Annotated[Path, Option(help="A folder for the table and the plots.")] = Path("models/evaluation"),
    rollouts: Annotated[
        list[str] | None, Option(help="The cases' rollouts, to test with traces cut short; repeat for several.")
    ] = None,
    cut_at: Annotated[list[int] | None, Option(min=1, help="Where to cut, in tokens. Default: 2048 and 512.")] = None,
    seed: options.Seed = 0,
    column: tables.Columns = None,
    constant: tables.Constants = None,
    skip_bad_rows: tables.SkipBadRows = False,
) -> None:
    """Judge the learner and a saved model: baselines, ablations, left-out corpora and LLMs, shuffled labels."""
    cases, labelled = _inputs(features, labels, column, constant, skip_bad_rows)
    cuts: dict[str, Any] = {"cut_at": cut_at} if cut_at else {}
    print_results(cot_analyzer.evaluate(cases, labelled, model=model, out=out, rollouts=rollouts, seed=seed, **cuts))


def calibrate(
    files: options.Files,
    out: Annotated[Path, Option(help="A folder for the calibrated classifier.")],
    model: options.Model = None,
    manifest: options.Manifest = None,
    jobs: options.Jobs = None,
    scheduler: options.Scheduler = None,
    column: tables.Columns = None,
    constant: tables.Constants = None,
    source: tables.Format = None,
    skip_bad_rows: tables.SkipBadRows = False,
) -> None:
    """Teach a classifier the usual values of a new LLM, from unlabelled rollouts."""
    rollouts = tables.with_options(files, column, constant, skip_bad_rows, source)
    print_table(cot_analyzer.calibrate(rollouts, out, model=model, manifest=manifest, jobs=jobs, scheduler=scheduler))


def _inputs(
    features: list[str], labels: Labels, column: tables.Columns, constant: tables.Constants, skip_bad_rows: bool
) -> "tuple[Sources, Sources | None]":
    """The cases and the labels. The options apply to the labels or, without any, to the pool."""
    if labels:
        return features, tables.with_options(labels, column, constant, skip_bad_rows)
    return tables.with_options(features, column, constant, skip_bad_rows), None


def print_results(results: "pl.DataFrame") -> None:
    import polars as pl

    for (corpus,), part in results.group_by("corpus", maintain_order=True):
        say(f"\n{corpus}")
        rows = [
            {
                "method": row["method"],
                "cases": row["cases"],
                "within-model AUROC": _figure(row, "within_auroc"),
                "our lead": _figure(row, "lead", "+"),
                "pooled AUROC": row["pooled_auroc"],
                "balanced accuracy": row["balanced_accuracy"],
                "Brier": row["brier"],
            }
            for row in part.iter_rows(named=True)
        ]
        print_table(pl.DataFrame(rows))
    say("\nFolds are grouped by problem. Brackets are 95% bootstrap intervals over problems.")


def _figure(row: dict[str, Any], name: str, sign: str = "") -> str | None:
    if row.get(name) is None:
        return None
    return f"{row[name]:{sign}.3f} [{row[f'{name}_low']:{sign}.2f}, {row[f'{name}_high']:{sign}.2f}]"
