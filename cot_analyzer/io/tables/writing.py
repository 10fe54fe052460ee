"""Writes a table in the format that its file name asks for."""

import gzip
import json
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain
from pathlib import Path
from typing import IO

import polars as pl
import pyarrow.parquet as pq
import regex

from cot_analyzer.errors import UserError
from cot_analyzer.io.tables.atomic import replacing
from cot_analyzer.io.tables.files import ending

WRITABLE = (".jsonl", ".json", ".csv", ".parquet")
# A reader may have to hold a whole row group.
ROW_GROUP_BYTES = 8 * 2**20
# A spreadsheet runs a cell that starts like this, unless a quote comes first. A number is left alone.
_FORMULA = regex.compile(r"'*+(?![-+]?\d++(?:\.\d++)?\Z)[-+=@\t\r]")
# Storing each byte of a number with the same byte of the others lets the exponents compress.
_SPLIT_BYTES = {"logprobs": "logprobs.list.element", "top_logprobs": "top_logprobs.list.element.list.element"}
_FLOAT_LISTS = [k for f in (pl.Float32, pl.Float64) for k in (pl.List(f), pl.List(pl.List(f)))]


def check_output(path: Path, endings: Sequence[str] = WRITABLE) -> None:
    """Refuses a path with another ending, before the work is done. Only tables can be gzipped."""
    kind = ending(path) if path.suffix.lower() == ".gz" and ending(path) in WRITABLE else path.suffix.lower()
    if kind not in endings or path.is_dir():
        raise UserError(f"Cannot write to {path}. Give a file that ends in {', '.join(endings)}.")


def write_table(frame: pl.DataFrame, path: Path) -> None:
    write_batches([frame], path)


def write_batches(frames: Iterable[pl.DataFrame], path: Path) -> int:
    """One table from one or more frames of the same schema, holding one at a time. Returns its number of rows."""
    check_output(path)
    heights: list[int] = []

    def counted() -> Iterator[pl.DataFrame]:
        for frame in frames:
            heights.append(frame.height)
            yield frame

    batches = counted()
    # Whatever is wrong with the input shows before anything is made on disk.
    first = next(batches)
    with replacing(path) as draft, gzip.open(draft, "wb") if path.suffix.lower() == ".gz" else draft.open("wb") as file:
        if ending(path) == ".parquet":
            _write_parquet(first, batches, file)
        else:
            file.writelines(text.encode() for text in _as_text(chain([first], batches), ending(path)))
    return sum(heights)


def _write_parquet(first: pl.DataFrame, rest: Iterable[pl.DataFrame], file: IO[bytes] | gzip.GzipFile) -> None:
    split = [leaf for name, leaf in _SPLIT_BYTES.items() if first.schema.get(name) in _FLOAT_LISTS]
    texts = [name for name, kind in first.schema.items() if kind == pl.String and name not in ("text", "reasoning")]
    with pq.ParquetWriter(
        file,
        first.head(0).to_arrow().schema,
        compression="zstd",
        compression_level=9,
        use_dictionary=texts,
        use_byte_stream_split=split,
        write_statistics=False,
        write_page_checksum=True,
    ) as writer:
        for frame in chain([first], rest):
            table = frame.to_arrow()
            writer.write_table(table, max(ROW_GROUP_BYTES * table.num_rows // max(table.nbytes, 1), 1))


def _as_text(frames: Iterable[pl.DataFrame], kind: str) -> Iterator[str]:
    if kind == ".json":
        items = filter(None, (frame.write_json()[1:-1] for frame in frames))
        yield from chain("[", ("," * bool(index) + text for index, text in enumerate(items)), "]")
        return
    for index, frame in enumerate(frames):
        yield _flat(frame).write_csv(include_header=not index) if kind == ".csv" else frame.write_ndjson()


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
