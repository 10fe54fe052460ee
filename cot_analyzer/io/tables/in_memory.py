"""Tables that a program hands over: lists of dicts, and polars, Arrow or pandas tables."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl

from cot_analyzer.errors import UserError
from cot_analyzer.io.tables.rows import Row, column_names


@dataclass(frozen=True, eq=False)
class Records:
    """Rows that need not share their columns or types, as those of a JSONL file need not."""

    items: Sequence[object]
    name: str

    def __str__(self) -> str:
        return self.name

    def rows(self) -> Iterator[Row | UserError]:
        for number, item in enumerate(self.items, 1):
            where = f"{self.name}, row {number}"
            if isinstance(item, Mapping):
                names = column_names(list(item), where)
                cells = [_plain(cell) for cell in item.values()]
                yield Row(where, dict(zip(names, cells, strict=True)))
            else:
                yield UserError(f"{where}: this is a {type(item).__name__}, and the rows before it are dicts.")


def as_table(given: Any) -> pl.DataFrame | Records | None:
    """A data frame of any library as one that we read; None for anything else."""
    if isinstance(given, pl.DataFrame | Records):
        return given
    if isinstance(given, pl.LazyFrame):
        return given.collect()
    if hasattr(given, "itertuples"):  # pandas, whose columns may mix types
        if any(name and name not in given for name in given.index.names):
            given = given.reset_index()
        with_nulls = given.astype(object).where(given.notna(), None)
        return Records(with_nulls.to_dict("records"), "the data frame")
    if hasattr(given, "__arrow_c_stream__"):
        return pl.DataFrame(given)
    return None


def _plain(cell: Any) -> Any:
    """The cell with Python's lists and numbers in place of numpy's."""
    if isinstance(cell, np.ndarray | np.generic):
        return _plain(cell.tolist())
    if isinstance(cell, Mapping):
        return {name: _plain(inner) for name, inner in cell.items()}
    if isinstance(cell, list | tuple):
        return [_plain(inner) for inner in cell]
    return cell
