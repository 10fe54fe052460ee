"""Progress on standard error."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, ProgressColumn, TextColumn, TimeRemainingColumn

from cot_analyzer.terminal import printable

# A log file cannot redraw a bar, so it gets a line this often.
LOG_SECONDS = 15.0

console = Console(stderr=True)


@contextmanager
def progress(description: str, total: int) -> Iterator[Callable[[int], None]]:
    """Gives a function that advances the bar."""
    with _bar(description, total, BarColumn(), MofNCompleteColumn(), TimeRemainingColumn()) as update:
        yield lambda steps: update(advance=steps)


@contextmanager
def sampling_progress(description: str) -> Iterator[Callable[[int, int, int], None]]:
    """Gives a function that takes the rollouts ended, the rollouts expected, and the tokens generated."""
    tokens = TextColumn("{task.fields[tokens]:,} tokens, {task.fields[speed]:,.0f}/s")
    columns = BarColumn(bar_width=12), MofNCompleteColumn(), tokens, TimeRemainingColumn(compact=True)
    started = time.monotonic()
    with _bar(description, None, *columns, tokens=0, speed=0) as update:

        def show(ended: int, expected: int, generated: int) -> None:
            speed = generated / max(time.monotonic() - started, 1)
            update(completed=ended, total=expected, tokens=generated, speed=speed)

        yield show


@contextmanager
def _bar(description: str, total: int | None, *columns: ProgressColumn, **fields: Any) -> Iterator[Callable[..., None]]:
    title = TextColumn("{task.description}", markup=False)
    bar = Progress(title, *columns, console=console, transient=True, redirect_stdout=False)
    task = bar.add_task(printable(description), total=total, **fields)
    live, logged = console.is_terminal or console.is_jupyter, time.monotonic()

    def update(**changes: Any) -> None:
        nonlocal logged
        bar.update(task, **changes)
        if not live and time.monotonic() - logged >= LOG_SECONDS:
            logged = time.monotonic()
            console.print(bar.get_renderable())

    if live:
        with bar:
            yield update
    else:
        yield update
