"""The command that compares LLMs."""

import logging
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Option

import cot_analyzer
from cot_analyzer.cli import options, tables
from cot_analyzer.commands.printing import deliver, print_table, say

if TYPE_CHECKING:
    from cot_analyzer.comparison.findings import Findings

log = logging.getLogger(__name__)

MAX_LISTED = 5


def compare(
    files: options.Files,
    out: Annotated[
        list[Path] | None, Option(help="The table, as .csv, .jsonl, .parquet, .md or .tex; repeat for several.")
    ] = None,
    figure: Annotated[Path | None, Option(help="The figure, as .pdf, .svg or .png.")] = None,
    pairs: Annotated[Path | None, Option(help="A table of the differences between every two LLMs.")] = None,
    reading: Annotated[Path | None, Option(help="A table of the problems that a family breaks.")] = None,
    by_variant: Annotated[bool, Option("--by-variant", help="A row per variant, such as a language.")] = False,
    measure: Annotated[str | None, Option(help="accuracy or agreement. Default: accuracy where there is gold.")] = None,
    manifest: options.Manifest = None,
    jobs: options.Jobs = None,
    column: tables.Columns = None,
    constant: tables.Constants = None,
    source: tables.Format = None,
    skip_bad_rows: tables.SkipBadRows = False,
) -> None:
    """Measure how much each family of perturbations costs each LLM, with intervals."""
    from cot_analyzer.commands.compare import FIGURE_ENDINGS
    from cot_analyzer.io.outputs import check_outputs
    from cot_analyzer.io.tables.writing import WRITABLE, check_output

    rollouts = tables.with_options(files, column, constant, skip_bad_rows, source)
    saved = [*(out or ()), *filter(None, [figure])]
    for path in saved:
        check_output(path, FIGURE_ENDINGS if path is figure else (*WRITABLE, ".md", ".tex"))
    for path in filter(None, (pairs, reading)):
        check_output(path)
    check_outputs([*saved, pairs, reading], rollouts, [manifest])
    table = cot_analyzer.compare(rollouts, by_variant=by_variant, measure=measure, manifest=manifest, jobs=jobs)
    for path in saved:
        table.save(path)
        log.info("Wrote %s.", path)
    for path, frame in ((pairs, table.pairs), (reading, table.reading)):
        if path:
            deliver(frame, path, ())
    if table.findings:
        _print(table.findings, with_table=not out)


def _print(findings: "Findings", with_table: bool) -> None:
    import polars as pl

    from cot_analyzer.comparison import findings as words
    from cot_analyzer.comparison.tables import cells

    if with_table:
        (header, *rows), below = cells(findings.effects)
        print_table(pl.DataFrame(rows, schema=header, orient="row"))
        say("\n".join([*below, ""]))
    say(words.effects_in_words(findings.effects))
    if len(set(map(words.llm_of, findings.effects))) > 1:
        say(words.pairs_in_words(findings.pairs))
    differing = sorted((row for row in findings.pairs if row.detectable), key=lambda row: -abs(row.difference))
    _list([words.pair_in_words(row) for row in differing], "--pairs")
    if findings.reading:
        say("To read first, as the problems that a family breaks most clearly:")
    breaks = [
        f"{row.problem_id}, {words.llm_of(row)}: {words.break_in_words(row, findings.by_variant)}"
        for row in findings.reading
    ]
    _list(breaks, "--reading")


def _list(lines: list[str], flag: str) -> None:
    for line in lines[:MAX_LISTED]:
        say(f"  - {line}")
    if len(lines) > MAX_LISTED:
        say(f"  and {len(lines) - MAX_LISTED} more, which {flag} saves.")
