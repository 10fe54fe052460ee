"""The options that say how to read a user's table, added to every command that reads one."""

import inspect
from collections.abc import Callable
from functools import wraps
from typing import Annotated, Any

from typer import Option

import cot_analyzer
from cot_analyzer.errors import UserError

# The arguments that hold a user's own table. A command has at most one that the options apply to.
_TABLES = ("files", "problems", "labels")
_PANEL = "Reading your table"
_PAIRS = list[str] | None
_OPTIONS = {
    "column": Annotated[
        _PAIRS,
        Option(metavar="OURS=YOURS", help="Read a column of yours as one of ours; repeatable.", rich_help_panel=_PANEL),
    ],
    "constant": Annotated[
        _PAIRS,
        Option("--set", metavar="OURS=VALUE", help="Give every row this value; repeatable.", rich_help_panel=_PANEL),
    ],
    "source": Annotated[
        str | None,
        Option(
            "--format",
            help="rollouts, api, inspect, lm-eval or predictions. Default: what the first row shows.",
            rich_help_panel=_PANEL,
        ),
    ],
    "skip_bad_rows": Annotated[
        bool, Option("--skip-bad-rows", help="List rows that cannot be read, and go on.", rich_help_panel=_PANEL)
    ],
}


def with_table_options(command: Callable[..., None]) -> Callable[..., None]:
    """The command then gets a `Table` where it would get paths."""
    signature = inspect.signature(command)
    argument = next((name for name in _TABLES if name in signature.parameters), None)
    if argument is None:
        return command

    @wraps(command)
    def extended(
        *, column: _PAIRS, constant: _PAIRS, source: str | None = None, skip_bad_rows: bool, **given: Any
    ) -> None:
        if column or constant or source or skip_bad_rows:
            columns, values = _pairs("--column", column), _pairs("--set", constant)
            # Without labels, the user's own table is the pool.
            name = argument if given[argument] else "features"
            given[name] = cot_analyzer.Table(
                given[name], columns=columns, values=values, skip_bad_rows=skip_bad_rows, format=source
            )
        command(**given)

    added = [
        inspect.Parameter(
            name, inspect.Parameter.KEYWORD_ONLY, annotation=kind, default=False if name == "skip_bad_rows" else None
        )
        for name, kind in _OPTIONS.items()
        if name != "source" or argument == "files"
    ]
    extended.__signature__ = signature.replace(parameters=[*signature.parameters.values(), *added])  # type: ignore[attr-defined]
    extended.__annotations__ = command.__annotations__ | _OPTIONS
    return extended


def _pairs(flag: str, given: _PAIRS) -> dict[str, str]:
    pairs: dict[str, str] = {}
    for text in given or ():
        name, _, value = (part.strip() for part in text.partition("="))
        if not name or not value:
            example = "text=response" if flag == "--column" else "model_id=my-llm"
            raise UserError(f"{flag} {text} is not a pair. Write it as in {flag} {example}.")
        if pairs.setdefault(name, value) != value:
            raise UserError(f"{flag} gives `{name}` twice. Remove one.")
    return pairs
