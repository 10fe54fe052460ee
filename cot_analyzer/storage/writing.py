"""Writes a table in the format that its file name asks for."""

import gzip
import json
from pathlib import Path

import polars as pl
import regex

from cot_analyzer.errors import UserError
from cot_analyzer.storage.atomic import replacing
from cot_analyzer.storage.files import ending

WRITABLE = (".jsonl", ".json", ".csv", ".parquet")
# A spreadsheet runs a cell that starts like this, unless a quote comes first. A number is left alone.
_FORMULA = regex.compile(r"'*+(?![-+]?\d++(?:\.\d++)?\Z)[-+=@\t\r]")


def check_output(path: Path) -> None:
    """Fails before the work is done, not after."""
    if ending(path) not in WRITABLE or path.is_dir():
        raise UserError(f"Cannot write a table to {path}. Give a file that ends in {', '.join(WRITABLE)}.")


def write_table(frame: pl.DataFrame, path: Path) -> None:
    check_output(path)
    with (
        replacing(path) as draft,
        gzip.open(draft, "wb") if path.suffix == ".gz" else draft.open("wb") as file,
    ):
        try:
            match ending(path):
                case ".parquet":
                    frame.write_parquet(file, compression="zstd", compression_level=9)  # type: ignore[arg-type]
                case ".csv":
                    file.write(_flat(frame).write_csv().encode())
                case ".json":
                    file.write(frame.write_json().encode())
                case _:
                    file.write(frame.write_ndjson().encode())
        except pl.exceptions.ComputeError as error:  # How polars reports a full disk.
            raise OSError(str(error)) from error


def guard_cell(cell: str) -> str:
    return f"'{cell}" if _FORMULA.match(cell) else cell


def unguard_cell(cell: str) -> str:
    return cell[1:] if cell.startswith("'") and _FORMULA.match(cell) else cell


def _flat(frame: pl.DataFrame) -> pl.DataFrame:
    """Lists as JSON, and text that stays text in a spreadsheet."""
    columns = []
    for column in frame.iter_columns():
        if column.dtype.is_nested():
            cells = [None if cell is None else json.dumps(cell, ensure_ascii=False) for cell in column.to_list()]
        elif column.dtype == pl.String:
            cells = [cell and guard_cell(cell) for cell in column.to_list()]
        else:
            continue
        columns.append(pl.Series(column.name, cells, pl.String))
    return frame.with_columns(columns)
