"""Rows from CSV as spreadsheets and programs save it."""

import csv
from collections.abc import Collection, Iterator, Mapping
from itertools import chain, islice
from pathlib import Path
from typing import TextIO

import regex

from cot_analyzer.errors import UserError
from cot_analyzer.storage.files import bounded_lines, encoding_error
from cot_analyzer.storage.limits import MAX_CELL_CHARS, scaled, too_large
from cot_analyzer.storage.rows import Row, column_name, column_names
from cot_analyzer.storage.writing import unguard_cell

HEADER_SEARCH_LINES = 20
MAX_HEADER_CHARS = 100_000
_DELIMITERS = ",;\t|"
# What ends a table that was copied from a chat.
_FENCE = "```"
_WHOLE_FLOAT = regex.compile(r"\s*+(?:0|[1-9]\d*+)[.,]0\s*+")


def csv_rows(path: Path, text: TextIO, known: Collection[str]) -> Iterator[Row | UserError]:
    """`known` are column names by which to find the header. As a mapping, it also gives our name for each."""
    floats = _float_columns(_rows(path, text, known), _named(known, "id", "problem_id", "variant"))
    text.seek(0)
    for row in _rows(path, text, known):
        if isinstance(row, Row):
            row.cells.update({name: row.cells[name].strip()[:-2] for name in floats})
        yield row


def _named(known: Collection[str], *ours: str) -> set[str]:
    return {*ours, *(theirs for theirs in known if isinstance(known, Mapping) and known[theirs] in ours)}


def _float_columns(rows: Iterator[Row | UserError], floats: set[str]) -> set[str]:
    """The id columns in which every value is like 12.0, as pandas writes whole numbers once one was missing."""
    for row in rows:
        if isinstance(row, Row):
            filled = {name: row.cells[name] for name in floats & row.cells.keys() if "cot_format" not in row.cells}
            floats = {name for name, cell in filled.items() if not cell.strip() or _WHOLE_FLOAT.fullmatch(cell)}
        if not floats:
            break
    return floats


def _rows(path: Path, text: TextIO, known: Collection[str]) -> Iterator[Row | UserError]:
    lines = bounded_lines(path, text)
    head = list(islice(lines, HEADER_SEARCH_LINES))
    if not any(line.strip() for line in head):
        return
    csv.field_size_limit(min(scaled(MAX_CELL_CHARS), 2**31 - 1))
    skipped, delimiter = _find_header(head, known)
    reader = csv.reader(chain(head[skipped:], lines), delimiter=delimiter, strict=True, skipinitialspace=True)
    with_commas = _named(known, "gold", "answer") if delimiter == ";" else set()
    names: list[str] = []
    while True:
        where = f"{path}, line {(first := skipped + reader.line_num + 1)}"
        try:
            cells = next(reader, None)
        except csv.Error as error:
            if "field limit" in str(error):
                raise too_large(f"{where}: the size of one cell", MAX_CELL_CHARS, "characters") from None
            reach = f", up to line {last}" if (last := skipped + reader.line_num) > first else ""
            fault = UserError(f"{where}: not valid CSV ({error}{reach}). Check its quotes.")
            if not names:
                raise fault from None
            yield fault
            continue
        if cells is None:
            return
        if not names:
            names = column_names(cells, where)
        elif cells != [_FENCE] and [column_name(cell) for cell in cells[: len(names)] if len(cell) < 80] != names:
            yield encoding_error(where, "".join(cells)) or _row(where, names, cells, delimiter, with_commas)


def _row(where: str, names: list[str], cells: list[str], delimiter: str, with_commas: set[str]) -> Row | UserError:
    if any(cell.strip() for cell in cells[len(names) :]):
        return UserError(
            f"{where}: {len(cells)} cells under {len(names)} columns. Put quotes around text with {delimiter!r}."
        )
    padded = chain(map(unguard_cell, cells), [""] * len(names))
    row = Row(where, {name: cell for name, cell in zip(names, padded, strict=False) if name})
    return _with_decimal_points(row, with_commas)


def _with_decimal_points(row: Row, columns: set[str]) -> Row | UserError:
    """Spreadsheets that separate cells by semicolons write 12.5 as 12,5. Other numbers are mended when read."""
    for name in row.cells.keys() & columns:
        cell = row.cells[name].strip()
        if regex.fullmatch(r"-?[1-9]\d{0,2}[.,]\d{3}", cell):
            return row.error(f"`{name}` is {cell}, which may be thousands or a decimal. Write it as 1200 or as 1,2000.")
        if regex.fullmatch(r"-?(?:\d+,\d+|\d{1,3}(?:\.\d{3})+,\d+|\d{1,3}(?:\.\d{3}){2,})", cell):
            row.cells[name] = cell.replace(".", "").replace(",", ".")
    return row


def _find_header(lines: list[str], known: Collection[str]) -> tuple[int, str]:
    """The line, below any title, and the delimiter that give the most known column names."""

    def hits(choice: tuple[int, str]) -> int:
        cells = lines[choice[0]][:MAX_HEADER_CHARS].split(choice[1])
        return len({column_name(cell.strip().strip("\"'")) for cell in cells} & set(known))

    return max(((i, d) for i, line in enumerate(lines) if line.strip() for d in _DELIMITERS), key=hits)
