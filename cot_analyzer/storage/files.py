"""From what a user names to files, and from a file's bytes to text."""

import glob
import gzip
import io
import os
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple, TextIO

import polars as pl

from cot_analyzer.errors import UserError

PathLike = str | os.PathLike[str]
Source = PathLike | pl.DataFrame
Sources = Source | Iterable[Source]

TABLE_ENDINGS = (".jsonl", ".ndjson", ".json", ".csv", ".tsv", ".parquet")


class Input(NamedTuple):
    """`named` is false for a file found through a folder or glob, which may be skipped."""

    source: Path | pl.DataFrame
    named: bool

    def __str__(self) -> str:
        return str(self.source) if isinstance(self.source, Path) else "the data frame"

    @property
    def short_name(self) -> str:
        """Enough to tell files apart in a saved model, without the user's whole path."""
        return "/".join(self.source.resolve().parts[-2:]) if isinstance(self.source, Path) else "data frame"


def expand(sources: Sources) -> list[Input]:
    """Files, folders and globs as files, each once. Hidden files in folders are left out."""
    inputs: list[Input] = []
    seen: set[Path] = set()
    for source in [sources] if isinstance(sources, str | os.PathLike | pl.DataFrame) else sources:
        if isinstance(source, pl.DataFrame):
            inputs.append(Input(source, named=True))
            continue
        path = Path(source).expanduser()
        matches = [path] if path.exists() else sorted(map(Path, glob.glob(str(path), recursive=True)))  # noqa: PTH207
        if not matches:
            raise UserError(f"{source}: there is no such file or folder. Check the path.")
        for file in (file for match in matches for file in _files_under(match)):
            if file.resolve() not in seen:
                seen.add(file.resolve())
                inputs.append(Input(file, named=file == path))
    return inputs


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


def open_text(path: Path) -> TextIO:
    """UTF-8, or UTF-16 if its byte-order mark says so."""
    stream = open_bytes(path)
    encoding = "utf-16" if stream.peek(2)[:2] in (b"\xff\xfe", b"\xfe\xff") else "utf-8-sig"
    return io.TextIOWrapper(stream, encoding=encoding)
