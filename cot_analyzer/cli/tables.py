"""The options that say how to read a user's table."""

from pathlib import Path
from typing import Annotated, TypeVar

from typer import Option

import cot_analyzer
from cot_analyzer.errors import UserError

Paths = TypeVar("Paths", str, list[str], Path)

_PANEL = "Reading your table"
Columns = Annotated[
    list[str] | None,
    Option(metavar="OURS=YOURS", help="Read a column of yours as one of ours; repeatable.", rich_help_panel=_PANEL),
]
Constants = Annotated[
    list[str] | None,
    Option("--set", metavar="OURS=VALUE", help="Give every row this value; repeatable.", rich_help_panel=_PANEL),
]
SkipBadRows = Annotated[
    bool, Option("--skip-bad-rows", help="List rows that cannot be read, and go on.", rich_help_panel=_PANEL)
]
Format = Annotated[
    str | None,
    Option(
        "--format",
        help="rollouts, api, chat, inspect, lm-eval or predictions. Default: what the first row shows.",
        rich_help_panel=_PANEL,
    ),
]


def with_options(
    paths: Paths,
    column: Columns = None,
    constant: Constants = None,
    skip_bad_rows: SkipBadRows = False,
    source: Format = None,
) -> "Paths | cot_analyzer.Table":
    """The paths as a `Table`, if any option says how to read them."""
    if not (column or constant or skip_bad_rows or source):
        return paths
    columns, values = _pairs("--column", column), _pairs("--set", constant)
    return cot_analyzer.Table(paths, columns=columns, values=values, skip_bad_rows=skip_bad_rows, format=source)


def _pairs(flag: str, given: list[str] | None) -> dict[str, str]:
    pairs: dict[str, str] = {}
    for text in given or ():
        name, _, value = (part.strip() for part in text.partition("="))
        if not name or not value:
            example = "text=response" if flag == "--column" else "model_id=my-llm"
            raise UserError(f"{flag} {text} is not a pair. Write it as in {flag} {example}.")
        if pairs.setdefault(name, value) != value:
            raise UserError(f"{flag} gives `{name}` twice. Remove one.")
    return pairs
