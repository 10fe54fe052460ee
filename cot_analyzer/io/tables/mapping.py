"""Gives a user's own columns our names."""

from collections.abc import Collection, Mapping
from difflib import get_close_matches
from typing import Any

import polars as pl

from cot_analyzer.errors import UserError
from cot_analyzer.io.tables.rows import Row, column_name
from cot_analyzer.io.tables.table import Table

_ABSENT = object()


class ColumnMap:
    """One file's mapping. A row may lack a mapped column, but a name that no row has is a mistake."""

    def __init__(self, table: Table, ours: Collection[str]) -> None:
        self._ours = ours
        self._paths = {column_name(name): path for name, path in table.columns.items()}
        self._values = {column_name(name): value for name, value in table.values.items()}
        for name in (*self._paths, *self._values):
            if name not in ours:
                raise self._unknown_column(name)
        self._unseen_paths = set(self._paths.values())
        self._first: Row | None = None

    @property
    def known(self) -> dict[str, str]:
        """The names by which the table's header is found, each with what it means to us."""
        known = {name: name for name in self._ours}
        for path in self._paths.values():
            outer_column = column_name(path.partition(".")[0])
            known[outer_column] = outer_column
        for name, path in self._paths.items():
            known[column_name(path)] = name
        return known

    def cells(self, row: Row) -> dict[str, Any]:
        """What the mapping gives for this row, under our names."""
        if self._first is None:
            self._first = row
        cells = {}
        for name, path in self._paths.items():
            cell = _follow(row, path)
            if cell is not _ABSENT:
                cells[name] = cell
                self._unseen_paths.discard(path)
        return cells | self._values

    def apply(self, row: Row) -> Row:
        """The row with our names. A column that merely has our name never stands in for the mapped one."""
        unmapped = {name: cell for name, cell in row.cells.items() if name not in self._paths}
        return Row(row.where, unmapped | self.cells(row))

    def check_all_seen(self) -> None:
        """Raises if one of the mapped columns has been in no row so far."""
        if self._first is not None and self._unseen_paths:
            raise self._first.missing(min(self._unseen_paths), "Correct the column mapping.")

    def _unknown_column(self, name: str) -> UserError:
        is_swapped = self._paths.get(name) in self._ours
        similar = get_close_matches(name, self._ours, 1)
        if similar and not is_swapped:
            fix = f"Did you mean `{similar[0]}`?"
        else:
            fix = f"Ours go on the left: {', '.join(self._ours)}."
        return UserError(f"`{name}` is not a column that cot-analyzer reads. {fix}")


def _follow(row: Row, path: str) -> Any:
    """The value at a path such as `reply.choices.0.text`, or `_ABSENT`."""
    if column_name(path) in row.cells:
        return row.cells[column_name(path)]
    column, *steps = path.split(".")
    if column_name(column) not in row.cells:
        return _ABSENT
    try:
        cell = row.nested(column_name(column))
    except UserError:
        return _ABSENT
    for step in steps:
        if isinstance(cell, Mapping):
            cell = cell.get(step, _ABSENT)
        elif isinstance(cell, list | pl.Series) and step.removeprefix("-").isdecimal():
            index = int(step)
            cell = cell[index] if -len(cell) <= index < len(cell) else _ABSENT
        else:
            return _ABSENT
    return cell
