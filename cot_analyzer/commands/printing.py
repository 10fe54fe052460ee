"""Results to a file or to the terminal."""

import logging
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from cot_analyzer.terminal import printable, several

if TYPE_CHECKING:
    import polars as pl

    from cot_analyzer.io.tables.files import Sources

log = logging.getLogger(__name__)

MAX_ROWS = 200
# With more, `check` prints a row per variant.
MAX_SINGLE_ROLLOUTS = 12
MAX_CELL_CHARS = 600
PIPE_WIDTH = 160
CAVEAT = "A verdict is about stability, not correctness: a model that is consistently wrong can look robust."


def _console() -> Console:
    console = Console(markup=False, highlight=False, emoji=False)
    if not console.is_terminal:
        console.width = PIPE_WIDTH
    return console


def ready(
    inputs: "Sources | None",
    *outputs: Path | None,
    tables: "Sequence[Sources | None]" = (),
    settings: Sequence[object] = (),
) -> None:
    """Refuses a table that cannot be written, or would replace an input such as those rollouts, before any work."""
    from cot_analyzer.io.outputs import check_outputs
    from cot_analyzer.io.tables.writing import check_output

    for out in filter(None, outputs):
        check_output(out)
    check_outputs(outputs, inputs, tables, settings)


def deliver(frame: "pl.DataFrame", out: Path | None, shown: Sequence[str]) -> None:
    """All columns to `out`, or those in `shown` to the terminal."""
    deliver_batches([frame], out, shown)


def deliver_batches(frames: "Iterable[pl.DataFrame]", out: Path | None, shown: Sequence[str]) -> None:
    """As `deliver`, for a table that is too large to hold."""
    import polars as pl

    from cot_analyzer.io.tables.writing import write_batches

    if out:
        log.info("Wrote %s to %s.", several(write_batches(frames, out), "row"), out)
        return
    frame = pl.concat(batch.select(shown) for batch in frames)
    # What is the same in every row is said once, which leaves the width to what differs.
    constant = [n for n in ("model_id", "reasoning_effort") if n in shown and frame[n].n_unique() == 1]
    if constant:
        say(", ".join(f"{name}: {frame[name][0]}" for name in constant))
    print_table(frame.select(name for name in shown if name not in constant).head(MAX_ROWS))
    if frame.height > MAX_ROWS:
        say(f"The first {MAX_ROWS} of {frame.height} rows. Use --out for all of them.")


def print_table(frame: "pl.DataFrame") -> None:
    tall = any(kind.is_nested() for kind in frame.dtypes)
    table = Table(box=box.HORIZONTALS if tall else box.SIMPLE_HEAD, show_lines=tall, show_edge=False, pad_edge=False)
    for name, kind in frame.schema.items():
        table.add_column(Text(name), justify="right" if kind.is_numeric() else "left", overflow="fold")
    for row in frame.iter_rows():
        table.add_row(*(Text(_cell(value)) for value in row))
    _console().print(table)


def say(text: str) -> None:
    _console().print(printable(text), soft_wrap=True)


def print_verdict(verdict: Mapping[str, Any], traces: bool = False) -> None:
    import polars as pl

    rollouts = verdict["rollouts"]
    for rollout in rollouts if traces else ():
        say(f"--- {rollout['perturbation']}, sample {rollout['sample']} ---")
        say(f"{rollout['problem']}\n\n{rollout['trace'].strip()}\n")
    graded = verdict.get("correct") is not None
    if verdict.get("witness"):
        say(f"Witness: {verdict['witness']}\n")
    probes = [rollout for rollout in rollouts if rollout.get("role") != "confirm"]
    rows = pl.DataFrame([each | {"finish": "cut off, answer forced"} if each["forced"] else each for each in probes])
    if rows.height <= MAX_SINGLE_ROLLOUTS:
        shown = ["perturbation", "problem", "answer", *(["correct"] if graded else []), "tokens", "finish"]
        print_table(rows.select(*shown, *(["tool_calls"] if rows["tool_calls"].sum() else [])))
    else:
        answers = pl.col("answer").fill_null("-").str.join("  ").alias("answers")
        print_table(rows.group_by("perturbation", "problem", maintain_order=True).agg(answers))
    grade = "" if not graded else " (right)" if verdict["correct"] else " (wrong)"
    word = verdict["verdict"]
    say(f"\nAnswer: {verdict['answer'] or 'none'}{grade}\nVerdict: {word} (p_robust = {verdict['p_robust']:.2f})")
    for reason in verdict["reason_list"]:
        say(f"  - {reason}")
    say(f"Evidence: {verdict['evidence']}\n{CAVEAT}")


def _cell(value: object) -> str:
    if value is None:
        return "-"
    if isinstance(value, bool):
        return "yes" if value else "no"
    text = f"{value:.3f}" if isinstance(value, float) else printable(str(value))
    return text if len(text) <= MAX_CELL_CHARS else f"{text[:MAX_CELL_CHARS]}…"
