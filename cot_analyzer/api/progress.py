"""Progress on standard error."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeRemainingColumn

# A log file cannot redraw a bar, so it gets a line this often.
LOG_SECONDS = 15.0

console = Console(stderr=True)


@contextmanager
def progress(description: str, total: int) -> Iterator[Callable[[int], None]]:
    """Gives a function that advances the bar."""
    columns = (
        TextColumn(description, markup=False),
        BarColumn(),
        MofNCompleteColumn(),
        TimeRemainingColumn(),
    )
    bar = Progress(*columns, console=console, transient=True, redirect_stdout=False)
    task = bar.add_task(description, total=total)
    logged = time.monotonic()

    def advance(steps: int) -> None:
        nonlocal logged
        bar.advance(task, steps)
        if not live and time.monotonic() - logged >= LOG_SECONDS:
            logged = time.monotonic()
            console.print(bar.get_renderable())

    if live := console.is_terminal or console.is_jupyter:
        with bar:
            yield advance
    else:
        yield advance
