"""The table options for a Typer command of another program. Our own commands spell them out."""

import inspect
from collections.abc import Callable
from functools import wraps
from typing import Any

from cot_analyzer.cli.tables import with_options


def with_table_options(command: Callable[..., None]) -> Callable[..., None]:
    """Adds `--column`, `--set` and `--skip-bad-rows`, which apply to the argument `files`, `problems` or `labels`."""
    own = inspect.signature(command, eval_str=True).parameters
    argument = next((name for name in ("files", "problems", "labels") if name in own), None)
    if argument is None or "column" in own:
        return command
    offered = inspect.signature(with_options).parameters
    added = [offered[name] for name in ("column", "constant", "skip_bad_rows")]

    @wraps(command)
    def extended(**given: Any) -> None:
        options = {option.name: given.pop(option.name, option.default) for option in added}
        command(**given | {argument: given[argument] and with_options(given[argument], **options)})

    extended.__signature__ = inspect.Signature([*own.values(), *added])  # type: ignore[attr-defined]
    return extended
