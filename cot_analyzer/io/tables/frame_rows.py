"""Rows from a polars frame, and from Parquet and Arrow a few at a time."""

import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryFile
from typing import Any
from urllib.parse import unquote

import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq

from cot_analyzer.errors import UserError
from cot_analyzer.io.tables.limits import MAX_RECORD_BYTES, check_record, check_unpacked, scaled
from cot_analyzer.io.tables.rows import Row, column_name, column_names
from cot_analyzer.io.tables.streams import CHUNK_BYTES, is_plain, open_bytes

BATCH_BYTES = 8 * 2**20
MAX_BATCH_ROWS = 128
_VALUE_BYTES = 8
_ORDINARY_RATIO = 50


def frame_rows(frame: pl.DataFrame, name: str, first: int = 1) -> Iterator[Row]:
    names = column_names(frame.columns, name)
    # Logprobs stay in polars' arrays: as Python floats they would take eight times the memory.
    top_columns = [column for column, dtype in frame.schema.items() if _is_top_logprobs(column, dtype)]
    without_top = frame.with_columns(pl.lit(None).alias(column) for column in top_columns)
    for index, values in enumerate(without_top.iter_rows(buffer_size=MAX_BATCH_ROWS)):
        cells = dict(zip(names, values, strict=True))
        for column in top_columns:
            cells[column_name(column)] = frame[column][index]
        yield Row(f"{name}, row {first + index}", cells)


def _is_top_logprobs(column: str, dtype: pl.DataType) -> bool:
    """Whether the column is `top_logprobs` and holds lists of lists of numbers."""
    if column_name(column) != "top_logprobs" or not isinstance(dtype, pl.List | pl.Array):
        return False
    return isinstance(dtype.inner, pl.List | pl.Array) and dtype.inner.inner.is_numeric()


def parquet_rows(path: Path) -> Iterator[Row]:
    partition = _partition_cells(path)
    with _seekable(path) as stream:
        for row in _rows_of(_parquet_frames(path, stream), path):
            yield Row(row.where, partition | row.cells)


def _partition_cells(path: Path) -> dict[str, str | None]:
    """The columns that a partitioned table has only in its folders' names, as in `model_id=a/part-0.parquet`."""
    cells = {}
    for folder in path.absolute().parents:
        if "=" not in folder.name:
            break
        name, _, value = folder.name.partition("=")
        cells[column_name(name)] = None if value == "__HIVE_DEFAULT_PARTITION__" else unquote(value)
    return cells


def arrow_rows(path: Path) -> Iterator[Row]:
    """Reads a Feather file, or a stream such as those of a saved Hugging Face data set."""
    with _seekable(path) as stream:
        if stream.peek(6).startswith(b"ARROW1"):
            file = pa.ipc.open_file(stream)
            batches = map(file.get_batch, range(file.num_record_batches))
        else:
            batches = pa.ipc.open_stream(stream)
        yield from _rows_of(map(_checked, batches), path)


def _parquet_frames(path: Path, stream: Any) -> Iterator[pl.DataFrame]:
    """The file in batches. pyarrow reads page by page, where polars holds a row group, often the whole file."""
    try:
        file = pq.ParquetFile(stream, buffer_size=CHUNK_BYTES, pre_buffer=False, page_checksum_verification=True)
        column_names(file.schema_arrow.names, str(path))
        for group, rows in enumerate(_batch_sizes(path, file.metadata)):
            yield from map(_checked, file.iter_batches(rows, row_groups=[group], use_threads=False))
    except pa.ArrowNotImplementedError:
        # A type that only polars has, such as Int128. It shows before any row is read.
        stream.seek(0)
        yield pl.read_parquet(stream)


def _checked(batch: Any) -> pl.DataFrame:
    """The batch as a frame. Damage raises here, where polars would panic."""
    str(batch.schema)  # Decodes the names of the fields.
    batch.validate(full=True)
    return pl.DataFrame(batch)


def _rows_of(frames: Iterator[pl.DataFrame], path: Path) -> Iterator[Row]:
    first = 1
    for frame in frames:
        yield from frame_rows(frame, str(path), first)
        first += frame.height


@contextmanager
def _seekable(path: Path) -> Iterator[Any]:
    with open_bytes(path) as stream, TemporaryFile() as unpacked:
        if not is_plain(stream):
            shutil.copyfileobj(stream, unpacked)
            unpacked.seek(0)
        try:
            yield stream if is_plain(stream) else unpacked
        except (pa.ArrowException, OverflowError) as error:
            raise UserError(f"Cannot read {path}: {str(error).rstrip('.')}. Is it complete?") from error


def _batch_sizes(path: Path, metadata: Any) -> list[int]:
    """How many rows of each row group to read at once. Refuses a file that would unpack beyond the limits."""
    sizes = []
    total = 0
    for group in map(metadata.row_group, range(metadata.num_row_groups)):
        chunks = [group.column(index) for index in range(group.num_columns)]
        unpacked = sum(max(chunk.total_uncompressed_size, chunk.num_values * _VALUE_BYTES) for chunk in chunks)
        total += unpacked
        check_unpacked(str(path), total, path.stat().st_size)
        per_row = max(unpacked // max(group.num_rows, 1), 1)
        check_record(str(path), per_row)
        rows = min(BATCH_BYTES // per_row, MAX_BATCH_ROWS)
        # Where text shrank unusually well, one huge cell may be stored once for all its rows.
        for chunk in chunks:
            if chunk.total_uncompressed_size > _ORDINARY_RATIO * chunk.total_compressed_size:
                rows = min(rows, scaled(MAX_RECORD_BYTES) // chunk.total_uncompressed_size)
        sizes.append(max(rows, 1))
    return sizes
