"""From what a user names to files, and from a file's bytes to text."""

import glob
import gzip
import io
import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field, replace
from pathlib import Path
from typing import Any, NamedTuple, Protocol, TextIO

import polars as pl

from cot_analyzer.errors import UserError
from cot_analyzer.storage.in_memory import Records, as_table
from cot_analyzer.storage.limits import MAX_RECORD_BYTES, check_record, check_unpacked, scaled

PathLike = str | os.PathLike[str]


class ArrowTable(Protocol):
    """Such as one of pyarrow or pandas."""

    def __arrow_c_stream__(self, requested_schema: Any = None) -> object: ...


Source = PathLike | pl.DataFrame | ArrowTable | Records | Sequence[Mapping[str, Any]]

TABLE_ENDINGS = (".jsonl", ".ndjson", ".json", ".csv", ".tsv", ".parquet")
CHUNK_BYTES = 2**20


@dataclass(frozen=True, eq=False)
class Table:
    """Files or frames, and how to read them. It goes wherever rollouts, problems or labels do.

    `columns` maps our column names to the table's; a name such as `reply.choices.0.text` reaches into a cell.
    `values` gives a column the same value in every row. With `skip_bad_rows`, a row that cannot be read is
    listed in a warning and left out.
    """

    source: Source | Iterable[Source]
    _: KW_ONLY
    columns: Mapping[str, str] = field(default_factory=dict)
    values: Mapping[str, object] = field(default_factory=dict)
    skip_bad_rows: bool = False

    def __str__(self) -> str:
        return str(self.source)


class Input(NamedTuple):
    """`named` is false for a file found through a folder or glob, which may be skipped."""

    source: Path | pl.DataFrame | Records
    named: bool
    table: Table = Table(())

    def __str__(self) -> str:
        return str(self.source) if isinstance(self.source, Path | Records) else "the data frame"

    @property
    def path(self) -> Path | None:
        return self.source if isinstance(self.source, Path) else None

    @property
    def folder(self) -> str:
        """The name of the folder that it lies in."""
        return self.source.resolve().parent.name if isinstance(self.source, Path) else ""

    @property
    def short_name(self) -> str:
        """Enough to tell files apart in a saved model, without the user's whole path."""
        return "/".join(self.source.resolve().parts[-2:]) if isinstance(self.source, Path) else "data frame"


Sources = Source | Table | Input | Iterable[Source | Table | Input]


def expand(sources: Sources) -> list[Input]:
    """Files, folders and globs as files, each once per mapping. Hidden files in folders are left out."""
    inputs: list[Input] = []
    seen: set[tuple[Path, str]] = set()
    for source, table in _flat(sources, Table(())):
        if isinstance(source, pl.DataFrame | Records | Input):
            inputs.append(source if isinstance(source, Input) else Input(source, True, table))
            continue
        path = Path(source).expanduser()
        matches = [path] if path.exists() else sorted(map(Path, glob.glob(str(path), recursive=True)))  # noqa: PTH207
        if not matches:
            raise UserError(f"{source}: there is no such file or folder. Check the path.")
        for file in (file for match in matches for file in _files_under(match)):
            if (reading := (file.resolve(), repr((table.columns, table.values)))) not in seen:
                seen.add(reading)
                inputs.append(Input(file, file == path, table))
    return inputs


def expand_by_folder(sources: Sources) -> list[list[Input]]:
    """The files of each folder or glob that was named. Files named one by one go with the others in their folder."""
    folders: dict[Path | None, list[Input]] = {}
    for source, table in _flat(sources, Table(())):
        files = expand(source if isinstance(source, Input) else replace(table, source=source))
        if files:
            first = files[0].path
            folders.setdefault(first.resolve().parent if first else None, []).extend(files)
    return list(folders.values())


def protect_inputs(out: Path, *sources: Sources | None) -> None:
    """A file that was only found in a folder may be replaced: it is the same command's earlier output."""
    named = (item.path for given in sources if given is not None for item in expand(given) if item.named)
    if any(path and path.resolve() == out.resolve() for path in named):
        raise UserError(f"{out} is one of the inputs, and would be lost. Choose another --out.")


def _flat(sources: Any, table: Table) -> Iterator[tuple[PathLike | pl.DataFrame | Records | Input, Table]]:
    if isinstance(sources, str | os.PathLike | Input):
        yield sources, table
    elif (in_memory := as_table(sources)) is not None:
        yield in_memory, table
    elif isinstance(sources, Table):
        yield from _flat(sources.source, sources)
    elif type(sources).__name__ == "RequestOutput":
        raise UserError("vLLM's outputs do not name their LLM. Pass cot_analyzer.from_vllm(outputs, model_id=...).")
    elif isinstance(sources, Iterable) and not isinstance(sources, Mapping | bytes):
        items = list(sources)
        if items and isinstance(items[0], Mapping):
            yield Records(items, "the list"), table
        else:
            yield from (found for source in items for found in _flat(source, table))
    else:
        raise UserError(
            f"Expected paths, a list of dicts, or a polars, pandas or Arrow table, not {type(sources).__name__}."
        )


def _files_under(path: Path) -> list[Path]:
    if not path.is_dir():
        return [path]
    found = (file for file in path.rglob("*") if file.is_file())
    return sorted(file for file in found if not any(p.startswith(".") for p in file.relative_to(path).parts))


def ending(path: Path) -> str:
    return Path(path.name.lower().removesuffix(".gz")).suffix


def open_bytes(path: Path) -> io.BufferedReader | gzip.GzipFile:
    with path.open("rb") as file:
        zipped = file.read(2) == b"\x1f\x8b"
    return gzip.GzipFile(path) if zipped else path.open("rb")


def check_packed_size(path: Path) -> None:
    """A gzipped file states no size that can be trusted, so it is unpacked once into nothing."""
    with open_bytes(path) as stream:
        unpacked = 0
        while isinstance(stream, gzip.GzipFile) and (size := len(stream.read(CHUNK_BYTES))):
            unpacked += size
            check_unpacked(str(path), unpacked, packed=os.lseek(stream.fileno(), 0, os.SEEK_CUR))


def open_text(path: Path, errors: str = "strict", newline: str | None = None) -> TextIO:
    """UTF-8, or UTF-16 if its byte-order mark says so."""
    stream = open_bytes(path)
    encoding = "utf-16" if stream.peek(2)[:2] in (b"\xff\xfe", b"\xfe\xff") else "utf-8-sig"
    return io.TextIOWrapper(stream, encoding=encoding, errors=errors, newline=newline)


def bounded_lines(path: Path, text: TextIO) -> Iterator[str]:
    """Stops at a line that is longer than a record may be, without reading all of it."""
    number, limit = 1, scaled(MAX_RECORD_BYTES)
    while line := text.readline(CHUNK_BYTES):
        pieces, size = [line], len(line)
        while (
            len(line) == CHUNK_BYTES
            and not line.endswith("\n")
            and size <= limit
            and (line := text.readline(CHUNK_BYTES))
        ):
            pieces.append(line)
            size += len(line)
        if size > limit:
            check_record(f"{path}, line {number}", size)
        line, pieces = "".join(pieces), []
        yield line
        number += 1


def encoding_error(where: str, text: str) -> UserError | None:
    """For text that was decoded with `surrogateescape`."""
    try:
        text.isascii() or text.encode()
    except UnicodeEncodeError as error:
        byte = ord(text[error.start]) - 0xDC00
        return UserError(f"{where}: the byte 0x{byte:02x} is not UTF-8 text. Save it as UTF-8 (Excel: CSV UTF-8).")
    return None
