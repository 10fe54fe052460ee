"""The steps of a trace that fit in a page, as HTML."""

from bisect import bisect_right
from collections.abc import Iterator
from itertools import chain, zip_longest
from typing import NamedTuple

from markupsafe import Markup

from cot_analyzer.pages.case_view import RolloutView
from cot_analyzer.pages.shading import Shading
from cot_analyzer.pages.text import prose, verbatim

MAX_STEP_CHARS = 20_000
MIN_STEP_CHARS = 200
# What the markup around a step weighs, so that a trace of many tiny steps is bounded too.
STEP_OVERHEAD_CHARS = 10


class Shown(NamedTuple):
    """A step on the page. `skipped` steps are left out before it, and `cut` characters at its end."""

    number: int
    role: str
    section: str
    html: Markup
    skipped: int
    cut: int


def weight(entry: RolloutView) -> int:
    """The room that the whole trace takes, in characters."""
    return len(entry.trace.text) + STEP_OVERHEAD_CHARS * len(entry.trace.steps)


def shown_steps(entry: RolloutView, shading: Shading | None, room: int) -> list[Shown]:
    """All steps if they fit in `room` characters; else those nearest to the start, the end and the departure."""
    trace = entry.trace
    longest = MAX_STEP_CHARS if weight(entry) <= room else min(MAX_STEP_CHARS, max(room // 4, MIN_STEP_CHARS))
    chosen: set[int] = set()
    for index in _by_need(len(trace.steps), entry.departure.step if entry.departure else None):
        if index not in chosen:
            if room <= 0:
                break
            chosen.add(index)
            room -= min(trace.steps[index].end - trace.steps[index].start, longest) + STEP_OVERHEAD_CHARS
    shown, previous = [], -1
    for index in sorted(chosen):
        step = trace.steps[index]
        section = trace.sections[bisect_right(trace.sections, step.start, key=lambda s: s.start) - 1]
        whole = trace.step_text(step).rstrip()
        is_tool = step.section in ("tool call", "tool result")
        text = whole.lstrip("\n") if is_tool else whole.lstrip()
        offset = max(step.start, section.body) + len(whole) - len(text)
        html = (verbatim if is_tool else prose)(text[:longest], shading, offset)
        shown.append(Shown(index, step.role, step.section, html, index - previous - 1, max(len(text) - longest, 0)))
        previous = index
    return shown


def _by_need(count: int, departure: int | None) -> Iterator[int]:
    runs = [range(count - 1, -1, -1), range(count)]
    if departure is not None:
        runs = [range(departure, count), *runs, range(departure - 1, -1, -1)]
    return (index for index in chain.from_iterable(zip_longest(*runs)) if index is not None)
