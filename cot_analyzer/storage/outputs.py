"""The one check that no output replaces an input, or another output."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import combinations
from pathlib import Path
from typing import TypeVar

from cot_analyzer.errors import UserError
from cot_analyzer.learning.classifier import MODEL_FILE
from cot_analyzer.sources.joining import request_files
from cot_analyzer.sources.reading import would_be_read
from cot_analyzer.storage.rollouts import is_bookkeeping
from cot_analyzer.tables.files import Input, PathLike, Sources, expand

Given = TypeVar("Given")


def check_outputs(
    outputs: Iterable[PathLike | None],
    rollouts: Sources | None = None,
    tables: Sequence[Sources | None] = (),
    settings: Sequence[object] = (),
) -> None:
    """Refuses an output that is also an input or another output.

    Call it before any work. `tables` are the other inputs, and `settings` any classifiers and recipes.

    A file in a folder of `rollouts` may be replaced if it would not be read, as an earlier result would not.
    """
    paths = [Path(output) for output in outputs if output is not None]
    for one, other in combinations(paths, 2):
        if _is_same(one, other):
            raise UserError(f"{one} is named for two outputs. Give each its own file.")
    for path in filter(Path.exists, paths):
        read = [item.path for given in tables if given is not None for item in expand(given) if item.path]
        for setting in settings:
            read += [Path(setting), Path(setting, MODEL_FILE)] if isinstance(setting, str | Path) else []
        holders = [] if rollouts is None else expand(rollouts)
        if any(_is_same(path, file) for file in read) or any(_needs(item, path) for item in holders):
            raise UserError(f"{path} is one of the inputs, and would be lost. Choose another place to write to.")


def protect_inputs(out: Path, *sources: Sources | None) -> None:
    """`check_outputs`, for one output of a command that reads rollouts from each of `sources`."""
    check_outputs([out], [item for given in sources if given is not None for item in expand(given)])


def reusable(sources: Given) -> Given:
    """Turns a generator of inputs into a list, since the check would use it up."""
    return list(sources) if isinstance(sources, Iterator) else sources  # type: ignore[return-value]


def _needs(item: Input, path: Path) -> bool:
    """Whether reading the item takes that file: itself, or the requests beside it."""
    if item.path is None:
        return False
    if _is_same(item.path, path):
        return item.named or is_bookkeeping(item) or would_be_read(item)
    return any(_is_same(beside, path) for beside in request_files(item.path))


def _is_same(one: Path, other: Path) -> bool:
    """Whether two paths are one file. Links count, and another case of letters where the file system ignores that."""
    one, other = one.expanduser(), other.expanduser()
    return one.samefile(other) if one.exists() and other.exists() else one.resolve() == other.resolve()
