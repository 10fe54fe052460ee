"""The command that writes the HTML report."""

from pathlib import Path
from typing import Annotated

from typer import Option

import cot_analyzer
from cot_analyzer.cli import options, tables


def report(
    files: options.Files,
    out: Annotated[Path, Option(help="The page, ending in .html.")] = Path("report.html"),
    model: options.Model = None,
    manifest: options.Manifest = None,
    labels: Annotated[
        list[str] | None, Option(help="A table of labels, to show accuracy and mistakes; repeat for several.")
    ] = None,
    problem: Annotated[list[str] | None, Option(help="Report only this problem_id; repeat for several.")] = None,
    title: Annotated[str, Option(help="The page's heading.")] = "Robustness report",
    max_mb: Annotated[float, Option(help="Traces are shortened to keep the page within this size.")] = 20,
    prior: Annotated[float, Option(help="The share of robust cases that you expect.")] = 0.5,
    embedder: Annotated[str | None, Option(help="A local copy of the classifier's embedder, if it uses one.")] = None,
    jobs: options.Jobs = None,
    column: tables.Columns = None,
    constant: tables.Constants = None,
    source: tables.Format = None,
    skip_bad_rows: tables.SkipBadRows = False,
) -> None:
    """Write one self-contained page that shows why each case got its verdict."""
    rollouts = tables.with_options(files, column, constant, skip_bad_rows, source)
    cot_analyzer.report(
        rollouts,
        out,
        model=model,
        manifest=manifest,
        labels=labels or None,
        prior=prior,
        embedder=embedder,
        problems=problem,
        title=title,
        max_mb=max_mb,
        jobs=jobs,
    )
