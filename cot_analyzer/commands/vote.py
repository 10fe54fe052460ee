"""`vote`: each case's answer, from the attempts at its original."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from cot_analyzer.commands.options import (
    Manifest,
    Out,
    Rollouts,
)
from cot_analyzer.commands.printing import CASE_COLUMNS, check_tables, deliver, say
from cot_analyzer.flags import Flag

if TYPE_CHECKING:
    import polars as pl

_OTHER_METHODS = ("majority", "tail", "bottom10")


def vote(rollouts: Rollouts, *, manifest: Manifest = None) -> "pl.DataFrame":
    """`answer`, `votes` and `weight` are the entropy vote's, or the plain majority's where logprobs are lacking.

    Columns: `model_id`, `reasoning_effort`, `problem_id`, `answer`, `votes`, `weight`, `attempts`, `method`,
    `majority_answer`, `tail_answer`, `bottom10_answer`, `correct`, `majority_correct`, `tail_correct`,
    `bottom10_correct`.
    """
    from cot_analyzer.analysis.voting import each_case, vote_table

    return vote_table(each_case(rollouts, manifest))


def attempts(rollouts: Rollouts, *, manifest: Manifest = None) -> "pl.DataFrame":
    """A row per attempt that `vote` sees.

    Columns: `model_id`, `reasoning_effort`, `problem_id`, `perturbation`, `variant`, `sample`, `problem`, `answer`,
    `forced`, `tokens`, `finish`, `seconds`, `entropy_mean`, `entropy_recent`, `entropy_std`, `entropy_high_share`,
    `entropy_calm_run`, `entropy_score`, `weight`, `tail`, `bottom10`, `tool_calls`, `tool_errors`, `tool_timeouts`.
    """
    from cot_analyzer.analysis.voting import attempt_table, each_case

    return attempt_table(each_case(rollouts, manifest))


def main(
    out: Out = None,
    attempts: Annotated[Path | None, Flag("A file for the table of single attempts.")] = None,
    **arguments: Any,
) -> None:
    """Elect each case's answer by entropy, beside plain majority and DeepConf's votes."""
    from cot_analyzer.analysis.voting import each_case, vote_and_attempts

    check_tables(arguments, out, attempts)
    if out and not attempts:
        table = vote(**arguments)
    else:
        table, single = vote_and_attempts(each_case(**arguments))
        if attempts:
            deliver(single, attempts, ())
        else:
            _print_attempts(single)
    others = [f"{method}_answer" for method in _OTHER_METHODS]
    deliver(table, out, [*CASE_COLUMNS, "answer", "votes", "attempts", "weight", "method", *others, "correct"])
    if not out and table["correct"].count():
        grades = {"elected": table["correct"]} | {method: table[f"{method}_correct"] for method in _OTHER_METHODS}
        counts = [f"{method} {column.sum()} of {column.count()}" for method, column in grades.items()]
        say(f"Correct: {', '.join(counts)}.")


def _print_attempts(table: "pl.DataFrame") -> None:
    from cot_analyzer.analysis.voting import PART_COLUMNS
    from cot_analyzer.traces.tool_output import ToolUse

    shown = [*CASE_COLUMNS, "sample", "answer", "forced", "tokens", "finish", "seconds"]
    if table["tool_calls"].sum():
        shown += ToolUse._fields
    short_names = {name: name.removeprefix("entropy_") for name in PART_COLUMNS}
    deliver(table.rename(short_names), None, [*shown, *short_names.values(), "weight"])
