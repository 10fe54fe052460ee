"""Lays curves out as small panels, one per perturbation family, each with the original's samples behind it."""

import math
from collections.abc import Callable
from itertools import chain
from typing import NamedTuple

import numpy as np

from cot_analyzer.pages.case_view import CaseView, RolloutView
from cot_analyzer.pages.curves import Curve, Drift, profile
from cot_analyzer.records import ORIGINAL
from cot_analyzer.traces.departure import words_of

# The plotting area in the SVG's units. `parts.html` draws the axes around it.
WIDTH, HEIGHT = 200, 84
MAX_PANELS = 12
MAX_LINES = 4


class Line(NamedTuple):
    """One trace in a plot. `mark` is where it leaves the original's reasoning."""

    entry: RolloutView
    points: str
    mark: tuple[float, float] | None


class Plot(NamedTuple):
    """A panel per family. `left_out` counts the rollouts beyond the limits on panels and lines."""

    top: float
    behind: list[Line]
    panels: dict[str, list[Line]]
    left_out: int


def uncertainty_plot(case_view: CaseView) -> Plot | None:
    usable = [entry for entry in case_view.by_interest if entry.bits is not None]
    return _plot(usable, lambda entry: profile(entry.bits), _token_place, None)


def drift_plot(case_view: CaseView) -> Plot | None:
    """Each trace's drift from the reference sample or, in a case with a single trace, from the problem."""
    if len(case_view.entries) == 1:
        drift = Drift([words_of(case_view.case.problem or "")])
        usable = case_view.by_interest
    else:
        drift = Drift(case_view.reference.path.words)
        usable = case_view.by_interest[1:]
    return _plot(usable, lambda entry: drift.curve(entry.path.words), _step_place, 1.0)


def _token_place(entry: RolloutView, step: int) -> float | None:
    span = entry.trace.steps[step].token_span
    if not span:
        return None
    middle = sum(span) / 2
    return middle / (entry.rollout.n_tokens or 1)


def _step_place(entry: RolloutView, step: int) -> float:
    return step / max(len(entry.trace.steps) - 1, 1)


def _plot(
    entries: list[RolloutView],
    measure: Callable[[RolloutView], Curve | None],
    place: Callable[[RolloutView, int], float | None],
    top: float | None,
) -> Plot | None:
    families: dict[str, list[tuple[RolloutView, Curve]]] = {}
    left_out = 0
    for entry in entries:
        name = entry.rollout.perturbation
        needs_panel = name not in families and name != ORIGINAL
        has_no_panel = needs_panel and len(families.keys() - {ORIGINAL}) >= MAX_PANELS
        if has_no_panel or len(families.get(name, ())) >= MAX_LINES:
            left_out += 1
        elif curve := measure(entry):
            families.setdefault(name, []).append((entry, curve))
    if not families:
        return None
    if top is None:
        highest = max(float(curve.y.max()) for _, curve in chain.from_iterable(families.values()))
        top = max(math.ceil(2 * highest) / 2, 0.5)
    panels = {}
    for name in sorted(families):
        panels[name] = [_line(entry, curve, top, place) for entry, curve in reversed(families[name])]
    behind = panels.pop(ORIGINAL, []) if len(panels) > 1 else []
    return Plot(top=top, behind=behind, panels=panels, left_out=left_out)


def _line(entry: RolloutView, curve: Curve, top: float, place: Callable[[RolloutView, int], float | None]) -> Line:
    xs = curve.x * WIDTH
    ys = (1 - curve.y / top) * HEIGHT
    points = " ".join(f"{x:.0f},{y:.0f}" for x, y in zip(xs, ys, strict=True))
    mark = None
    if entry.status != "same" and not entry.correct and entry.departure:
        at = place(entry, entry.departure.step)
        if at is not None:
            height = float(np.interp(at, curve.x, ys))
            mark = round(at * WIDTH, 1), round(height, 1)
    return Line(entry, points, mark)
