"""`compare`: which LLM is more robust, and to what."""

from collections.abc import Iterable, Sequence
from pathlib import Path
from types import NoneType
from typing import TYPE_CHECKING, Any, get_args, get_type_hints

import polars as pl

from cot_analyzer.comparison import tables
from cot_analyzer.comparison.contrasts import MEASURES
from cot_analyzer.comparison.effects import Effect, PairedDifference
from cot_analyzer.comparison.findings import Findings
from cot_analyzer.comparison.reading import Break
from cot_analyzer.errors import UserError
from cot_analyzer.io.rollouts import open_rated
from cot_analyzer.io.tables.atomic import write_text
from cot_analyzer.io.tables.files import PathLike, Source, Sources
from cot_analyzer.io.tables.writing import write_table
from cot_analyzer.pages.comparison import inline_comparison

if TYPE_CHECKING:
    from matplotlib.figure import Figure
from cot_analyzer.comparison.cases import compare_cases

FIGURE_ENDINGS = (".pdf", ".svg", ".png")


class Comparison(pl.DataFrame):
    """The table of drops, with the differences between LLMs in `pairs` and the reading list in `reading`.

    `Comparison(table.filter(...))` draws or prints some of the rows.
    """

    findings: Findings | None = None

    @property
    def pairs(self) -> pl.DataFrame:
        """A row per two LLMs and family."""
        return _frame(self._whole().pairs, PairedDifference)

    @property
    def reading(self) -> pl.DataFrame:
        """A row per problem that an LLM solves and that a family breaks, strongest evidence first."""
        return _frame(self._whole().reading, Break)

    def figure(self) -> "Figure":
        """Each drop with its interval, as wide as a page's text."""
        from cot_analyzer.comparison.figure import draw

        return draw(self._effects())

    def markdown(self) -> str:
        """The table, with its method below."""
        return tables.markdown(self._effects())

    def latex(self) -> str:
        """A `tabular` that needs the package booktabs."""
        return tables.latex(self._effects())

    def save(self, out: PathLike) -> None:
        """Writes what the ending asks for: .csv, .jsonl, .json or .parquet; .md or .tex; .pdf, .svg or .png."""
        path = Path(out)
        if path.suffix.lower() in FIGURE_ENDINGS:
            from cot_analyzer.io.figures import save_figure

            save_figure(self.figure(), path, dpi=300)
        elif path.suffix.lower() in (".md", ".tex"):
            write_text(path, self.markdown() if path.suffix.lower() == ".md" else self.latex())
        else:
            write_table(self, path)

    def _whole(self) -> Findings:
        if self.findings is None:
            raise UserError("This table is derived from a comparison. Ask the one that `compare` returned.")
        return self.findings

    def _effects(self) -> list[Effect]:
        if self.is_empty() or not set(Effect._fields) <= set(self.columns):
            raise UserError("A figure or a printed table needs at least one row of `compare`, with all its columns.")
        return [Effect(*row) for row in self.select(Effect._fields).iter_rows()]

    def _repr_html_(self, *, _from_series: bool = False) -> str:
        return inline_comparison(self.findings) if self.findings else super()._repr_html_(_from_series=_from_series)


def compare(
    rollouts: Sources,
    *,
    by_variant: bool = False,
    measure: str | None = None,
    manifest: Source | None = None,
    jobs: int | None = None,
) -> Comparison:
    """How much each family lowers each LLM's accuracy or, without gold, its agreement with the original's answer.

    Returns a frame with a row per `model_id`, `reasoning_effort` and `perturbation`, and per `variant` with
    `by_variant`. Its columns are `measure`, `n_problems`, `n_clusters`, `n_rollouts`, the rates `original` and
    `perturbed`, `drop`, `drop_low`, `drop_high`, `p_value`, `detectable`, `smallest_detectable`, then `length_ratio`,
    `entropy_shift` and `drift_shift`, each with `_low` and `_high`, and `cut_off` and `note`.

    The frame also has `.pairs`, `.reading`, `.figure()`, `.markdown()`, `.latex()` and `.save(path)`.
    """
    if measure not in (None, *MEASURES):
        raise UserError(f"--measure is {measure}; it must be {' or '.join(MEASURES)}.")
    with open_rated(rollouts, manifest) as (cases, _):
        findings = compare_cases(cases, by_variant, measure, jobs)
    if not findings.effects:
        raise UserError(
            "Every rollout is of an original, so there is nothing to compare. Name each variant's family in the column "
            "`perturbation`, or sample variants with `cot-analyzer rollout`."
        )
    table = Comparison(_frame(findings.effects, Effect))
    table.findings = findings
    return table


def _frame(rows: Iterable[Sequence[Any]], record: type) -> pl.DataFrame:
    """With the record's own types, which an empty or null column would not show."""
    kinds = {name: set(get_args(hint) or [hint]) - {NoneType} for name, hint in get_type_hints(record).items()}
    return pl.DataFrame([tuple(row) for row in rows], schema={n: kind.pop() for n, kind in kinds.items()}, orient="row")
