"""The commands that start from features and labels."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

import cot_analyzer
from cot_analyzer.cli import options
from cot_analyzer.cli.printing import print_table, say

if TYPE_CHECKING:
    import polars as pl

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
) -> None:
    """Train a classifier, and print its cross-validated result beside the baselines."""
    result = cot_analyzer.train(
        features, labels or None, out, for_bundle=for_bundle, recipe=recipe, seed=seed, unfinished=unfinished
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
) -> None:
    """Judge the learner and a saved model: baselines, ablations, left-out corpora and LLMs, shuffled labels."""
    cuts: dict[str, Any] = {"cut_at": cut_at} if cut_at else {}
    print_results(
        cot_analyzer.evaluate(features, labels or None, model=model, out=out, rollouts=rollouts, seed=seed, **cuts)
    )


def calibrate(
    files: options.Files,
    out: Annotated[Path, Option(help="A folder for the calibrated classifier.")],
    model: options.Model = None,
    manifest: options.Manifest = None,
    jobs: options.Jobs = None,
    scheduler: options.Scheduler = None,
) -> None:
    """Teach a classifier the usual values of a new LLM, from unlabelled rollouts."""
    print_table(cot_analyzer.calibrate(files, out, model=model, manifest=manifest, jobs=jobs, scheduler=scheduler))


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
