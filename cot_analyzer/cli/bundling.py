"""The command for the challenge."""

from pathlib import Path
from typing import Annotated

from typer import Exit, Option

import cot_analyzer
from cot_analyzer.cli import tables
from cot_analyzer.codabench.budget import Budget
from cot_analyzer.commands.printing import print_table, say

_CHECK = "Check"


def bundle(
    track: Annotated[str, Option(help="main or small.")] = "main",
    out: Annotated[Path | None, Option(help="The ZIP. Default: dist/TRACK.zip.")] = None,
    model: Annotated[Path | None, Option(help="A classifier's folder. Default: the shipped one for bundles.")] = None,
    call_seconds: Annotated[float, Option(min=1, help="The limit for a call with one problem.")] = Budget.call_seconds,
    run_seconds: Annotated[float, Option(min=1, help="The limit for a run in batches.")] = Budget.run_seconds,
    check: Annotated[
        bool, Option("--check", help="Run the ZIP as the challenge would.", rich_help_panel=_CHECK)
    ] = False,
    cases: Annotated[Path | None, Option(help="A table of model_id and problem.", rich_help_panel=_CHECK)] = None,
    labels: Annotated[Path | None, Option(help="A table of id and is_robust.", rich_help_panel=_CHECK)] = None,
    llm: Annotated[str | None, Option(help="An LLM to stand in for the cases' own.", rich_help_panel=_CHECK)] = None,
    runtime: Annotated[Path | None, Option(help="Where to keep the environment.", rich_help_panel=_CHECK)] = None,
    column: tables.Columns = None,
    constant: tables.Constants = None,
    skip_bad_rows: tables.SkipBadRows = False,
) -> None:
    """Build a Codabench ZIP for the AIMO Interpretability Challenge."""
    from cot_analyzer.io.outputs import check_outputs

    out = out or Path("dist") / f"{track}.zip"
    check_outputs([out], tables=[cases, labels], settings=[model])
    data = cot_analyzer.bundle(out, track=track, model=model, call_seconds=call_seconds, run_seconds=run_seconds)
    say("Its labels came from this data. Judge whether the challenge's rules allow it:")
    for row in data.iter_rows(named=True):
        families = ", ".join(row["label_families"]) or "not recorded"
        say(f"  {row['labels']}: {row['cases']} cases of {', '.join(row['llms'])}; families: {families}")
    if check or cases:
        # The options apply to the labels or, without any, to the cases.
        reading = column, constant, skip_bad_rows
        given_labels = tables.with_options(labels, *reading) if labels else None
        given_cases = tables.with_options(cases, *reading) if cases and not labels else cases
        result = cot_analyzer.check_bundle(out, cases=given_cases, labels=given_labels, llm=llm, runtime=runtime)
        print_table(result)
        invalid, fallbacks = result["invalid"].sum(), result["fallbacks"].sum()
        outcome = "failed" if invalid or fallbacks else "passed"
        say(f"Check {outcome}: {invalid} invalid results, {fallbacks} fallback verdicts.")
        raise Exit(1 if invalid or fallbacks else 0)
