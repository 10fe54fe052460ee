"""What a user may give as a table, and the options that say how to read it. It imports no table library."""

import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field
from functools import partial
from typing import TYPE_CHECKING, Annotated, Any, Protocol, Union

from cot_analyzer.errors import UserError
from cot_analyzer.flags import Flag

if TYPE_CHECKING:
    from cot_analyzer.io.tables.files import Input
    from cot_analyzer.io.tables.in_memory import Records

PathLike = str | os.PathLike[str]
_PANEL = "Reading your table"


class ArrowTable(Protocol):
    """A table that exports itself as Arrow, such as one of polars, pyarrow or pandas."""

    def __arrow_c_stream__(self, requested_schema: Any = None) -> object: ...


Source = Union[PathLike, ArrowTable, Sequence[Mapping[str, Any]], "Records"]


def _pairs(flag: str, example: str, given: list[str]) -> dict[str, str]:
    pairs: dict[str, str] = {}
    for text in given:
        name, _, value = (part.strip() for part in text.partition("="))
        if not name or not value:
            raise UserError(f"{flag} {text} is not a pair. Write it as in {flag} {example}.")
        if pairs.setdefault(name, value) != value:
            raise UserError(f"{flag} gives `{name}` twice. Remove one.")
    return pairs


def _pairs_flag(name: str, metavar: str, example: str, help: str) -> Flag:
    convert = partial(_pairs, name, example)
    return Flag(help, names=(name,), takes=list[str], convert=convert, metavar=metavar, panel=_PANEL)


_COLUMN = _pairs_flag("--column", "OURS=YOURS", "text=response", "Read a column of yours as one of ours; repeatable.")
_SET = _pairs_flag("--set", "OURS=VALUE", "model_id=my-llm", "Give every row this value; repeatable.")


@dataclass(frozen=True, eq=False)
class Table:
    """Files or frames, and how to read them. It goes wherever rollouts, problems or labels do.

    `columns` maps our column names to the table's; a name such as `reply.choices.0.text` reaches into a cell.
    `values` gives a column the same value in every row. With `skip_bad_rows`, a row that cannot be read is
    listed in a warning and left out. `format` names the source of rollouts, in place of the one that the first row
    shows.
    """

    source: Source | Iterable[Source]
    _: KW_ONLY
    columns: Annotated[Mapping[str, str], _COLUMN] = field(default_factory=dict)
    values: Annotated[Mapping[str, object], _SET] = field(default_factory=dict)
    skip_bad_rows: Annotated[bool, Flag("List rows that cannot be read, and go on.", panel=_PANEL)] = False
    format: Annotated[
        str | None,
        Flag("rollouts, api, chat, inspect, lm-eval or predictions. Default: what the first row shows.", panel=_PANEL),
    ] = None

    def __str__(self) -> str:
        return str(self.source)


_OneSource = Union[Source, Table, "Input"]
Sources = _OneSource | Iterable[_OneSource]
