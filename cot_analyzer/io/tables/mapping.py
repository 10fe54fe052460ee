"""Gives a user's own columns our names."""

from collections.abc import Collection, Mapping
from difflib import get_close_matches
from typing import Any

import polars as pl

from cot_analyzer.errors import UserError
from cot_analyzer.io.tables.files import Table
from cot_analyzer.io.tables.rows import Row, column_name

_ABSENT = object()


class ColumnMap:
    """One file's mapping. A row may lack a mapped column, but a name that no row has is a mistake."""

    def __init__(self, table: Table, ours: Collection[str]) -> None:
        self._ours = ours
        self._paths = {column_name(name): path for name, path in table.columns.items()}
        self._values = {column_name(name): value for name, value in table.values.items()}
        for name in (*self._paths, *self._values):
            if name not in ours:
                swapped = self._paths.get(name) in ours
                near = [] if swapped else get_close_matches(name, ours, 1)
                fix = f"Did you mean `{near[0]}`?" if near else f"Ours go on the left: {', '.join(ours)}."
                raise UserError(f"`{name}` is not a column that cot-analyzer reads. {fix}")
        self._unmet = set(self._paths.values())
        self._first: Row | None = None

    @property
    def known(self) -> dict[str, str]:
        """The names by which the table's header is found, each with what it means to us."""
        outer = [column_name(path.partition(".")[0]) for path in self._paths.values()]
        return {name: name for name in (*self._ours, *outer)} | {column_name(p): n for n, p in self._paths.items()}

    def cells(self, row: Row) -> dict[str, Any]:
        """What the mapping gives for this row, under our names."""
        self._first = self._first or row
        found = {ours: _follow(row, path) for ours, path in self._paths.items()}
        self._unmet -= {self._paths[ours] for ours, cell in found.items() if cell is not _ABSENT}
        return {ours: cell for ours, cell in found.items() if cell is not _ABSENT} | self._values

    def apply(self, row: Row) -> Row:
        """The row with our names. A column that merely has our name never stands in for the mapped one."""
        return Row(row.where, {n: cell for n, cell in row.cells.items() if n not in self._paths} | self.cells(row))

    def check_met(self) -> None:
        error = self.unmet()
        if error:
            raise error

    def unmet(self) -> UserError | None:
        """An error if no row so far has had one of the mapped columns."""
        if self._first is None or not self._unmet:
            return None
        return self._first.missing(min(self._unmet), "Correct the column mapping.")


def _follow(row: Row, path: str) -> Any:
    if column_name(path) in row.cells:
        return row.cells[column_name(path)]
    column, *steps = path.split(".")
    try:
        cell = row.nested(column_name(column)) if column_name(column) in row.cells else _ABSENT
    except UserError:
        return _ABSENT
    for step in steps:
        if isinstance(cell, Mapping):
            cell = cell.get(step, _ABSENT)
        elif isinstance(cell, list | pl.Series) and step.removeprefix("-").isdecimal():
            cell = cell[int(step)] if -len(cell) <= int(step) < len(cell) else _ABSENT
        else:
            return _ABSENT
    return cell
