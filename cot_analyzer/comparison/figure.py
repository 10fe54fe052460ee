"""The figure of a comparison: each drop with its interval."""

import math
import textwrap
from collections.abc import Sequence

from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from cot_analyzer.comparison.effects import Effect
from cot_analyzer.comparison.findings import family_of, llm_of
from cot_analyzer.io.figures import COLOURS, Picture, as_text

# In inches. The width is that of a page's text.
WIDTH = 6.5
ROW_HEIGHT = 0.17
PANEL_HEIGHT = 0.45
FONT_POINTS = 8
MAX_COLUMNS = 3
LABEL_CHARS = 40
NO_EFFECT = "0.35"


def draw(effects: Sequence[Effect]) -> Picture:
    """A panel per family with a line per LLM, or the other way round if that gives fewer panels."""
    effects = _without_owners(effects)
    llms = list(dict.fromkeys(map(llm_of, effects)))
    families = sorted(set(map(family_of, effects)))
    if len(llms) > 1 and len(families) <= len(llms):
        panels, lines = families, llms
        rows = {(family_of(row), llm_of(row)): row for row in effects}
    else:
        panels, lines = llms, families
        rows = {(llm_of(row), family_of(row)): row for row in effects}
    labels = [as_text(textwrap.fill(line, LABEL_CHARS)) for line in lines]
    grid_rows = math.ceil(len(panels) / MAX_COLUMNS)
    columns = math.ceil(len(panels) / grid_rows)
    label_lines = max(label.count("\n") + 1 for label in labels)
    height = ROW_HEIGHT * len(lines) * label_lines + PANEL_HEIGHT
    figure = Picture(figsize=(WIDTH, grid_rows * height + PANEL_HEIGHT), layout="constrained")
    grid = figure.subplots(grid_rows, columns, sharex=True, sharey=True, squeeze=False).ravel()
    measures = sorted({row.measure for row in effects})
    title_chars = 72 // columns
    for axes, panel in zip(grid, panels, strict=False):
        for place, line in enumerate(lines):
            row = rows.get((panel, line))
            if row:
                _line(axes, place, row, mixed=len(measures) > 1)
        axes.set_title(as_text(textwrap.fill(panel, title_chars)), fontsize=FONT_POINTS, fontweight="bold")
        _frame(axes, labels)
    for axes in grid[len(panels) :]:
        axes.set_visible(False)
    what = measures[0] if len(measures) == 1 else "accuracy (circles) or agreement (squares)"
    caption = f"Drop in {what}, in percentage points\nwith 95% interval; filled where it leaves out zero"
    figure.supxlabel(caption, fontsize=FONT_POINTS)
    return figure


def _without_owners(effects: Sequence[Effect]) -> Sequence[Effect]:
    """A hub's `owner/name` becomes the name, as a paper has it, unless two LLMs would then be alike."""
    short = [row._replace(model_id=row.model_id.rpartition("/")[2] or row.model_id) for row in effects]
    return short if len(set(map(llm_of, short))) == len(set(map(llm_of, effects))) else effects


def _line(axes: Axes, place: int, row: Effect, mixed: bool) -> None:
    if row.drop is None or row.drop_low is None or row.drop_high is None:
        box = {"facecolor": "white", "edgecolor": "none", "pad": 1}
        where = axes.get_yaxis_transform()
        axes.text(0.5, place, "not measurable", transform=where, ha="center", va="center", size=7, c="0.45", bbox=box)
        return
    colour = NO_EFFECT
    if row.detectable:
        colour = COLOURS[1] if row.drop > 0 else COLOURS[0]
    shape = "s" if mixed and row.measure == "agreement" else "o"
    axes.plot([100 * row.drop_low, 100 * row.drop_high], [place, place], color=colour, linewidth=1.2)
    axes.plot(100 * row.drop, place, shape, color=colour, mfc=colour if row.detectable else "white", markersize=4.5)


def _frame(axes: Axes, labels: Sequence[str]) -> None:
    axes.axvline(0, color="black", linewidth=0.7, zorder=1)
    axes.set_yticks(range(len(labels)), labels)
    axes.set_ylim(len(labels) - 0.4, -0.6)
    axes.xaxis.set_major_locator(MaxNLocator(6, steps=[1, 2, 2.5, 5, 10]))
    axes.tick_params(labelsize=FONT_POINTS, left=False, labelbottom=True, width=0.7)
    axes.grid(axis="x", color="0.92", linewidth=0.6)
    axes.set_axisbelow(True)
    axes.spines[["top", "right", "left"]].set_visible(False)
