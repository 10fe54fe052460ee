"""The one check that no output replaces an input, or another output."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import combinations
from pathlib import Path
from typing import TypeVar

from cot_analyzer.errors import UserError
from cot_analyzer.io.rollouts import is_bookkeeping
from cot_analyzer.io.run_record import BOOKKEEPING
from cot_analyzer.io.sources.joining import request_files
from cot_analyzer.io.sources.reading import would_be_read
from cot_analyzer.io.tables.files import TABLE_ENDINGS, Input, ending, expand
from cot_analyzer.io.tables.formats import read_rows
from cot_analyzer.io.tables.table import PathLike, Sources
from cot_analyzer.verdict.classifier import MODEL_FILE

Given = TypeVar("Given")
# What a run, a Hugging Face data set and lm-evaluation-harness keep beside their rows.
_DESCRIBING = (*BOOKKEEPING, "dataset_info.json", "state.json", "results_????-??-??T*.json")
# Each table that we write has one of these.
_RESULT_COLUMNS = (
    *("cot_format", "cot_model_format", "p_robust", "entropy_score", "tail_answer"),
    *("found_on", "p_value", "within_auroc"),
)


def check_outputs(
    outputs: Iterable[PathLike | None],
    rollouts: Sources | None = None,
    tables: Sequence[Sources | None] = (),
    settings: Sequence[object] = (),
) -> None:
    """Refuses an output that is also an input or another output.

    Call it before any work. `tables` are the other inputs, and `settings` any classifiers and recipes.
    Of the tables in a folder of `rollouts`, only an earlier result may be replaced.
    """
    paths = [Path(output) for output in outputs if output is not None]
    for one, other in combinations(paths, 2):
        if _is_same(one, other):
            raise UserError(f"{one} is named for two outputs. Give each its own file.")
    for path in paths:
        if path.parts[:1] == ("~",):
            raise UserError(f"{path} would make a folder named ~. Write the home folder in full.")
        if not path.resolve().exists():
            continue
        read = _files_of(tables, settings)
        holders = [] if rollouts is None else expand(rollouts)
        if any(_is_same(path, file) for file in read) or any(_needs(item, path) for item in holders):
            raise UserError(f"{path} is one of the inputs, and would be lost. Choose another place to write to.")


def reusable(sources: Given) -> Given:
    """Turns a generator of inputs into a list, since the check would use it up."""
    return list(sources) if isinstance(sources, Iterator) else sources  # type: ignore[return-value]


def _files_of(tables: Sequence[Sources | None], settings: Sequence[object]) -> list[Path]:
    files = [Path("/dev/stdin")]
    for given in tables:
        if given is not None:
            files += [item.path for item in expand(given) if item.path]
    for setting in settings:
        if isinstance(setting, str | Path):
            files += [Path(setting), Path(setting, MODEL_FILE)]
    return files


def _needs(item: Input, path: Path) -> bool:
    """Whether reading the item takes that file: itself, or one that describes it."""
    if item.path is None:
        return False
    if _is_same(item.path, path):
        return item.named or is_bookkeeping(item) or would_be_read(item) or not _is_result(item.path)
    beside = [item.path.with_name(path.name)] if any(map(path.match, _DESCRIBING)) else []
    return any(_is_same(file, path) for file in (*beside, *request_files(item.path)))


def _is_result(path: Path) -> bool:
    """Whether a command of ours may have written it. A table without rows has nothing to lose."""
    first = next(read_rows(path, _RESULT_COLUMNS), None) if ending(path) in TABLE_ENDINGS else None
    return first is None or not first.cells.keys().isdisjoint(_RESULT_COLUMNS)


def _is_same(one: Path, other: Path) -> bool:
    """Whether two paths are one file. Links count, and another case of letters where the file system ignores that."""
    one, other = one.expanduser().resolve(), other.expanduser().resolve()
    return one.samefile(other) if one.exists() and other.exists() else one == other
