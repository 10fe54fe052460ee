"""The table that `compare` returns, with its figure and its printed forms."""

from collections.abc import Iterable, Sequence
from pathlib import Path
from types import NoneType
from typing import TYPE_CHECKING, Any, get_args, get_type_hints

import polars as pl

from cot_analyzer.comparison import tables
from cot_analyzer.comparison.effects import Effect, PairedDifference
from cot_analyzer.comparison.findings import Findings
from cot_analyzer.comparison.reading import BrokenProblem
from cot_analyzer.errors import UserError
from cot_analyzer.io.tables.atomic import write_text
from cot_analyzer.io.tables.table import PathLike
from cot_analyzer.io.tables.writing import write_table
from cot_analyzer.pages.comparison import inline_comparison

if TYPE_CHECKING:
    from matplotlib.figure import Figure

FIGURE_ENDINGS = (".pdf", ".svg", ".png")


class Comparison(pl.DataFrame):
    """The table of drops, with the differences between LLMs in `pairs` and the reading list in `reading`.

    `Comparison(table.filter(...))` draws or prints some of the rows.
    """

    findings: Findings | None = None

    @classmethod
    def of(cls, findings: Findings) -> "Comparison":
        table = cls(_frame(findings.effects, Effect))
        table.findings = findings
        return table

    @property
    def pairs(self) -> pl.DataFrame:
        """A row per two LLMs and family."""
        return _frame(self._whole().pairs, PairedDifference)

    @property
    def reading(self) -> pl.DataFrame:
        """A row per problem that an LLM solves and that a family breaks, strongest evidence first."""
        return _frame(self._whole().reading, BrokenProblem)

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


def _frame(rows: Iterable[Sequence[Any]], record: type) -> pl.DataFrame:
    """With the record's own types, which an empty or null column would not show."""
    schema = {}
    for name, hint in get_type_hints(record).items():
        (schema[name],) = set(get_args(hint) or [hint]) - {NoneType}
    return pl.DataFrame([tuple(row) for row in rows], schema=schema, orient="row")
