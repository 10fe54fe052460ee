"""Reads JSON, JSONL, CSV and Parquet, plain or gzipped, row by row."""

import csv
import json
import zlib
from collections import Counter
from collections.abc import Collection, Iterator
from itertools import chain, islice
from pathlib import Path
from typing import Any, TextIO

import polars as pl
import regex

from cot_analyzer.errors import UserError
from cot_analyzer.storage.files import TABLE_ENDINGS, ending, open_bytes, open_text
from cot_analyzer.storage.rows import Row, column_name
from cot_analyzer.storage.writing import unguard_cell

FORMAT_VERSION = 1
HEADER_SEARCH_LINES = 20
_DELIMITERS = ",;\t|"
_ARCHIVES = (b"PK\x03\x04", b"\xfd7zXZ", b"\xd0\xcf\x11\xe0", b"\x28\xb5\x2f\xfd")
_IDS = ("id", "problem_id", "custom_id", "variant", "group")
_SPACE = regex.compile(r"\s*+")

csv.field_size_limit(2**31 - 1)


def read_rows(source: Path | pl.DataFrame, known: Collection[str]) -> Iterator[Row]:
    """The rows that are not blank. `known` are column names by which to find a CSV's header."""
    rows = _frame_rows(source, "the data frame") if isinstance(source, pl.DataFrame) else _file_rows(source, known)
    for row in rows:
        if (row.integer("cot_format") or 0) > FORMAT_VERSION:
            raise row.error(f"format {row.word('cot_format')} is from a newer cot-analyzer. Upgrade to read it.")
        if any(value is not None and (not isinstance(value, str) or value.strip()) for value in row.cells.values()):
            yield row


def _file_rows(path: Path, known: Collection[str]) -> Iterator[Row]:
    try:
        with open_bytes(path) as stream:
            magic = stream.read(8)
            if magic.startswith(b"PAR1") or (magic and ending(path) == ".parquet"):
                yield from _frame_rows(pl.read_parquet(magic + stream.read()), str(path))
                return
        if magic.startswith(_ARCHIVES):
            raise UserError(f"{path} is an archive or a workbook. Unpack it, or save it as CSV.")
        with open_text(path) as text:
            first = text.read(4096).lstrip()[:1]
            text.seek(0)
            is_json = "json" in ending(path) or (ending(path) not in TABLE_ENDINGS and first in ("{", "["))
            yield from _json_rows(path, text) if is_json else _csv_rows(path, text, known)
    except UnicodeError as error:
        raise UserError(f"{path} is not UTF-8 text ({error}). Save it as UTF-8.") from error
    except (OSError, EOFError, zlib.error, pl.exceptions.PolarsError, pl.exceptions.PanicException) as error:
        raise UserError(f"Cannot read {path}: {error}. Is it complete?") from error


def _frame_rows(frame: pl.DataFrame, name: str) -> Iterator[Row]:
    names = _column_names(frame.columns, name)
    # Logprobs stay in polars' arrays: as Python floats they would take eight times the memory.
    bulky = [
        column
        for column, kind in frame.schema.items()
        if isinstance(kind, pl.List | pl.Array) and isinstance(kind.inner, pl.List | pl.Array)
        if kind.inner.inner.is_numeric()
    ]
    light = frame.with_columns(pl.lit(None).alias(column) for column in bulky)
    for index, values in enumerate(light.iter_rows()):
        cells = dict(zip(names, values, strict=True)) | {column_name(c): frame[c][index] for c in bulky}
        yield Row(f"{name}, row {index + 1}", cells)


def _column_names(headers: list[str], where: str) -> list[str]:
    names = [column_name(header) for header in headers]
    if repeated := [name for name, count in Counter(names).items() if name and count > 1]:
        raise UserError(f"{where}: the column `{repeated[0]}` appears twice. Rename or remove one.")
    return names


def _json_rows(path: Path, text: TextIO) -> Iterator[Row]:
    """One value per line if the first line is one, and otherwise values that span lines."""
    lines = ((number, line) for number, line in enumerate(text, 1) if line.strip())
    first = next(lines, None)
    if first is None:
        return
    if first[1].strip() in ("{", "[") or first[1].rstrip().endswith(",") or first[1].lstrip().startswith("["):
        text.seek(0)
        values = _json_values(path, text.read(), 1)
    else:
        values = chain.from_iterable(_json_values(path, line, number) for number, line in chain([first], lines))
    for where, value in values:
        for index, item in enumerate(value if isinstance(value, list) else [value], 1):
            place = f"{where}, item {index}" if isinstance(value, list) else where
            if not isinstance(item, dict):
                raise UserError(f"{place}: expected a JSON object, found {json.dumps(item)[:40]}.")
            yield Row(place, {column_name(name): cell for name, cell in item.items()})


def _json_values(path: Path, document: str, line: int) -> Iterator[tuple[str, Any]]:
    decoder = json.JSONDecoder(strict=False)
    # Files joined with `cat` have a byte-order mark in the middle.
    document = document.lstrip("\ufeff").rstrip()
    position = 0
    while (start := _SPACE.match(document, position).end()) < len(document):  # type: ignore[union-attr]
        line += document.count("\n", position, start)
        try:
            value, position = decoder.raw_decode(document, start)
            if any(
                isinstance(row, dict) and _has_float_id(row) for row in (value if isinstance(value, list) else [value])
            ):
                _restore_ids(value, json.JSONDecoder(strict=False, parse_float=str).raw_decode(document, start)[0])
        except json.JSONDecodeError as error:
            at = line + document.count("\n", start, error.pos)
            cause = f"{error.msg.removesuffix(' at')} at column {error.colno}"
            raise UserError(f"{path}, line {at}: not valid JSON ({cause}). Mend or remove the line.") from None
        except (ValueError, RecursionError):
            raise UserError(f"{path}, line {line}: the JSON is nested too deeply, or has a huge number.") from None
        yield f"{path}, line {line}", value
        line += document.count("\n", start, position)


def _has_float_id(row: dict[str, Any]) -> bool:
    return any(isinstance(row.get(name), float) for name in _IDS)


def _restore_ids(parsed: Any, verbatim: Any) -> None:
    """An unquoted id such as 1.10 or 1e5 stays as written. Only 12.0 is 12."""
    for row, source in zip(parsed, verbatim, strict=True) if isinstance(parsed, list) else [(parsed, verbatim)]:
        for name in _IDS if isinstance(row, dict) else ():
            if isinstance(row.get(name), float) and isinstance(source[name], str):
                row[name] = source[name].removesuffix(".0")


def _csv_rows(path: Path, text: TextIO, known: Collection[str]) -> Iterator[Row]:
    head = list(islice(text, HEADER_SEARCH_LINES))
    if not any(line.strip() for line in head):
        return
    skipped, delimiter = _find_header(head, known)
    reader = csv.reader(chain(head[skipped:], text), delimiter=delimiter, strict=True, skipinitialspace=True)
    line = skipped + 1
    try:
        names = _column_names(next(reader), f"{path}, line {line}")
        line = skipped + reader.line_num + 1
        for cells in reader:
            where, line = f"{path}, line {line}", skipped + reader.line_num + 1
            if any(cell.strip() for cell in cells[len(names) :]):
                raise UserError(
                    f"{where}: {len(cells)} cells under {len(names)} columns. "
                    f"Put quotes around text that contains {delimiter!r}."
                )
            if [column_name(cell) for cell in cells[: len(names)] if len(cell) < 80] != names:
                padded = chain(map(unguard_cell, cells), [""] * len(names))
                row = Row(where, {name: cell for name, cell in zip(names, padded, strict=False) if name})
                yield _with_decimal_points(row) if delimiter == ";" else row
    except csv.Error as error:
        raise UserError(f"{path}, line {line}: not valid CSV ({error}). Check its quotes.") from None


def _with_decimal_points(row: Row) -> Row:
    """Spreadsheets that separate cells by semicolons write 12.5 as 12,5. Other numbers are mended when read."""
    for name in row.cells.keys() & {"gold", "answer"}:
        cell = row.cells[name].strip()
        if regex.fullmatch(r"-?[1-9]\d{0,2}[.,]\d{3}", cell):
            raise row.error(f"`{name}` is {cell}, which may be thousands or a decimal. Write it as 1200 or as 1,2000.")
        if regex.fullmatch(r"-?(?:\d+,\d+|\d{1,3}(?:\.\d{3})+,\d+|\d{1,3}(?:\.\d{3}){2,})", cell):
            row.cells[name] = cell.replace(".", "").replace(",", ".")
    return row


def _find_header(lines: list[str], known: Collection[str]) -> tuple[int, str]:
    """The line, below any title, and the delimiter that give the most known column names."""

    def hits(choice: tuple[int, str]) -> int:
        cells = lines[choice[0]].split(choice[1])
        return len({column_name(cell.strip().strip("\"'")) for cell in cells} & set(known))

    return max(((i, d) for i, line in enumerate(lines) if line.strip() for d in _DELIMITERS), key=hits)
