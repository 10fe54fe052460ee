"""Rows from a polars frame, and from Parquet a few at a time."""

import gzip
import shutil
from collections.abc import Iterator
from contextlib import ExitStack
from pathlib import Path
from tempfile import TemporaryFile
from typing import Any

import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq

from cot_analyzer.errors import UserError
from cot_analyzer.storage.files import CHUNK_BYTES, open_bytes
from cot_analyzer.storage.limits import MAX_RECORD_BYTES, check_record, check_unpacked, scaled
from cot_analyzer.storage.rows import Row, column_name, column_names

BATCH_BYTES = 8 * 2**20
MAX_BATCH_ROWS = 128
_VALUE_BYTES = 8
_ORDINARY_RATIO = 50


def frame_rows(frame: pl.DataFrame, name: str, first: int = 1) -> Iterator[Row]:
    names = column_names(frame.columns, name)
    # Logprobs stay in polars' arrays: as Python floats they would take eight times the memory.
    bulky = [
        column
        for column, kind in frame.schema.items()
        if column_name(column) == "top_logprobs"
        if isinstance(kind, pl.List | pl.Array) and isinstance(kind.inner, pl.List | pl.Array)
        if kind.inner.inner.is_numeric()
    ]
    light = frame.with_columns(pl.lit(None).alias(column) for column in bulky)
    for index, values in enumerate(light.iter_rows(buffer_size=MAX_BATCH_ROWS)):
        cells = dict(zip(names, values, strict=True)) | {column_name(c): frame[c][index] for c in bulky}
        yield Row(f"{name}, row {first + index}", cells)


def parquet_rows(path: Path) -> Iterator[Row]:
    """pyarrow reads page by page, where polars would hold a row group, which is often the whole file."""
    with ExitStack() as stack:
        stream: Any = stack.enter_context(open_bytes(path))
        if isinstance(stream, gzip.GzipFile):
            shutil.copyfileobj(stream, stream := stack.enter_context(TemporaryFile()))
        try:
            file = pq.ParquetFile(stream, buffer_size=CHUNK_BYTES, pre_buffer=False, page_checksum_verification=True)
            column_names(file.schema_arrow.names, str(path))
            str(file.schema_arrow)  # A damaged name within a column raises here, where polars would panic.
            first = 1
            for group, rows in enumerate(_batch_sizes(path, file.metadata)):
                for batch in file.iter_batches(rows, row_groups=[group], use_threads=False):
                    batch.validate(full=True)
                    yield from frame_rows(pl.DataFrame(batch), str(path), first)
                    first += batch.num_rows
        except pa.ArrowNotImplementedError:
            # A type that only polars has, such as Int128. It shows before any row is read.
            stream.seek(0)
            yield from frame_rows(pl.read_parquet(stream), str(path))
        except (pa.ArrowException, OverflowError) as error:
            raise UserError(f"Cannot read {path}: {str(error).rstrip('.')}. Is it complete?") from error


def _batch_sizes(path: Path, metadata: Any) -> list[int]:
    """How many rows of each row group to read at once. Refuses a file that would unpack beyond the limits."""
    sizes, total = [], 0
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
