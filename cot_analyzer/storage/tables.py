"""Reads JSON, JSONL, CSV and Parquet, plain or gzipped, row by row."""

import zlib
from collections.abc import Collection, Iterator
from itertools import takewhile
from pathlib import Path
from urllib.parse import unquote

import polars as pl

from cot_analyzer.errors import UserError
from cot_analyzer.storage.csv_rows import HEADER_SEARCH_LINES as HEADER_SEARCH_LINES
from cot_analyzer.storage.csv_rows import csv_rows
from cot_analyzer.storage.files import TABLE_ENDINGS, check_packed_size, ending, open_bytes, open_text
from cot_analyzer.storage.frame_rows import frame_rows, parquet_rows
from cot_analyzer.storage.in_memory import Records
from cot_analyzer.storage.json_rows import json_rows
from cot_analyzer.storage.rows import Row, column_name

FORMAT_VERSION = 1
_ARCHIVES = (b"PK\x03\x04", b"\xfd7zXZ", b"\xd0\xcf\x11\xe0", b"\x28\xb5\x2f\xfd", b"ARROW1")


def read_rows(source: Path | pl.DataFrame | Records, known: Collection[str]) -> Iterator[Row]:
    """The rows that are not blank. `known` are column names by which to find a CSV's header."""
    for row in scan_rows(source, known):
        if isinstance(row, UserError):
            raise row
        yield row


def scan_rows(source: Path | pl.DataFrame | Records, known: Collection[str]) -> Iterator[Row | UserError]:
    """As `read_rows`, with an error in place of each row that is malformed. A fault of the whole file is raised."""
    rows: Iterator[Row | UserError]
    if isinstance(source, Path):
        rows = _file_rows(source, known)
    else:
        rows = source.rows() if isinstance(source, Records) else frame_rows(source, "the data frame")
    for row in rows:
        if isinstance(row, Row) and (row.integer("cot_format") or 0) > FORMAT_VERSION:
            raise row.error(f"format {row.word('cot_format')} is from a newer cot-analyzer. Upgrade to read it.")
        if isinstance(row, UserError) or not row.is_blank:
            yield row


def _file_rows(path: Path, known: Collection[str]) -> Iterator[Row | UserError]:
    try:
        check_packed_size(path)
        with open_bytes(path) as stream:
            magic = stream.read(8)
        if magic.startswith(b"PAR1") or (magic and ending(path) == ".parquet"):
            partition = _partition_cells(path)
            yield from (Row(row.where, partition | row.cells) for row in parquet_rows(path))
            return
        if magic.startswith(_ARCHIVES):
            raise UserError(f"{path} is an archive, a workbook or Arrow. Unpack it, or save it as CSV or Parquet.")
        if b"\0" in magic[:2]:
            raise UserError(f"{path} is binary, or UTF-16 without a byte-order mark. Save it as UTF-8.")
        with open_text(path, errors="surrogateescape") as text:
            first = text.read(4096).lstrip()[:1]
            text.seek(0)
            is_json = "json" in ending(path) or (ending(path) not in TABLE_ENDINGS and first in ("{", "["))
            yield from json_rows(path, text, known) if is_json else csv_rows(path, known)
    except UnicodeError as error:
        raise UserError(f"{path} is not UTF-8 text ({error}). Save it as UTF-8.") from error
    except MemoryError:
        raise UserError(f"{path} has a record that is too large for the memory that is free.") from None
    except (OSError, EOFError, zlib.error, pl.exceptions.PolarsError, pl.exceptions.PanicException) as error:
        raise UserError(f"Cannot read {path}: {error}. Is it complete?") from error


def _partition_cells(path: Path) -> dict[str, str | None]:
    """A partitioned table keeps some columns only in its folders' names, as in `model_id=a/part-0.parquet`."""
    folders = (name.partition("=") for name in takewhile(lambda name: "=" in name, path.absolute().parts[-2::-1]))
    return {column_name(n): None if cell == "__HIVE_DEFAULT_PARTITION__" else unquote(cell) for n, _, cell in folders}
