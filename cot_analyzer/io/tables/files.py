"""From what a user names to files and frames."""

import atexit
import glob
import os
import shutil
import sys
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field, replace
from functools import cache
from pathlib import Path
from tempfile import mkdtemp
from typing import Any, NamedTuple, Protocol

import polars as pl

from cot_analyzer.errors import UserError
from cot_analyzer.io.tables.in_memory import Records, as_table

PathLike = str | os.PathLike[str]


class ArrowTable(Protocol):
    """A table that exports itself as Arrow, such as one of pyarrow or pandas."""

    def __arrow_c_stream__(self, requested_schema: Any = None) -> object: ...


Source = PathLike | pl.DataFrame | ArrowTable | Records | Sequence[Mapping[str, Any]]

_TEXT_ENDINGS = (".jsonl", ".ndjson", ".json", ".csv", ".tsv")
TABLE_ENDINGS = (*_TEXT_ENDINGS, ".parquet", ".arrow", ".feather", ".xlsx", ".xls", ".ods")
COMPRESSED = (".gz", ".bz2", ".xz", ".zst")
STDIN = Path("-")


@dataclass(frozen=True, eq=False)
class Table:
    """Files or frames, and how to read them. It goes wherever rollouts, problems or labels do.

    `columns` maps our column names to the table's; a name such as `reply.choices.0.text` reaches into a cell.
    `values` gives a column the same value in every row. With `skip_bad_rows`, a row that cannot be read is
    listed in a warning and left out. `format` names the source of rollouts, in place of the one that the first row
    shows.
    """

    source: Source | Iterable[Source]
    _: KW_ONLY
    columns: Mapping[str, str] = field(default_factory=dict)
    values: Mapping[str, object] = field(default_factory=dict)
    skip_bad_rows: bool = False
    format: str | None = None

    def __str__(self) -> str:
        return str(self.source)


class Input(NamedTuple):
    """One file or frame to read. `named` is false for a file found through a folder or glob, which may be skipped."""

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
        """The path's last two parts, which tell files apart in a saved model without showing the user's folders."""
        return "/".join(self.source.resolve().parts[-2:]) if isinstance(self.source, Path) else "data frame"


Sources = Source | Table | Input | Iterable[Source | Table | Input]


def expand(sources: Sources) -> list[Input]:
    """Files, folders and globs as files, each once per mapping. Hidden files in folders are left out.

    `-` is the standard input.
    """
    inputs: list[Input] = []
    seen: set[tuple[Path, str]] = set()
    for source, table in _flat(sources, Table(())):
        if isinstance(source, pl.DataFrame | Records | Input):
            inputs.append(source if isinstance(source, Input) else Input(source, True, table))
            continue
        path = Path(source).expanduser()
        if path == STDIN or path.is_fifo() or path.is_char_device():
            path = _saved_pipe(path)
        matches = [path] if path.exists() else sorted(map(Path, glob.glob(str(path), recursive=True)))  # noqa: PTH207
        if not matches:
            raise UserError(f"{source}: there is no such file or folder. Check the path.")
        for file in (file for match in matches for file in _files_under(match)):
            reading = file.resolve(), repr((table.columns, table.values))
            if reading not in seen:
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


def _flat(sources: Any, table: Table) -> Iterator[tuple[PathLike | pl.DataFrame | Records | Input, Table]]:
    in_memory = as_table(sources)
    if isinstance(sources, str | os.PathLike | Input):
        yield sources, table
    elif in_memory is not None:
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
    found = (file for file in path.rglob("*") if file.is_file() and not _describes_a_data_set(file))
    return sorted(file for file in found if not any(p.startswith(".") for p in file.relative_to(path).parts))


def _describes_a_data_set(file: Path) -> bool:
    """Whether Hugging Face's `save_to_disk` or `map` left it beside the rows."""
    is_beside_rows = file.name in ("state.json", "dataset_info.json") or file.match("cache-*.arrow")
    return file.name == "dataset_dict.json" or (is_beside_rows and file.with_name("dataset_info.json").exists())


def ending(path: Path) -> str:
    """A file's ending in lower case, before that of any compression."""
    name = Path(path.name.lower())
    return Path(name.stem).suffix if name.suffix in COMPRESSED else name.suffix


@cache
def _saved_pipe(path: Path) -> Path:
    """A copy that lasts as long as the process, since a pipe can be read only once."""
    folder = mkdtemp(prefix="cot-analyzer-")
    atexit.register(shutil.rmtree, folder, ignore_errors=True)
    copy = Path(folder, "stdin" if path == STDIN else path.name)
    try:
        with sys.stdin.buffer if path == STDIN else path.open("rb") as pipe, copy.open("wb") as file:
            shutil.copyfileobj(pipe, file)
    except OSError as error:
        raise UserError(f"Cannot copy {path} to {folder}: {error.strerror}. TMPDIR names that place.") from error
    return copy
