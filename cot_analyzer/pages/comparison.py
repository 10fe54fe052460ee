"""The comparison of LLMs and the reading list, laid out for the report and for a notebook."""

import math
from collections.abc import Mapping, Sequence
from importlib.resources import files
from typing import Any

from cot_analyzer.comparison import findings as words
from cot_analyzer.comparison.effects import Effect
from cot_analyzer.comparison.findings import Findings
from cot_analyzer.pages.budget import ROW_BYTES
from cot_analyzer.pages.templating import render
from cot_analyzer.records import CaseKey, Slot

# Rows of the reading list and of the differences that a page holds, and that it shows at first.
MAX_LISTED = 200
FIRST_LISTED = 5
MAX_EFFECTS = 400
AXIS_STEP = 0.1
# The field of an effect, its heading and its format.
_SHIFT_COLUMNS = (
    ("length_ratio", "Length", "×{:.2f}"),
    ("entropy_shift", "Entropy", "{:+z.2f}"),
    ("drift_shift", "Drift", "{:+z.2f}"),
)


def comparison_view(findings: Findings, links: Mapping[tuple[CaseKey, Slot | None], str]) -> dict[str, Any]:
    """What `comparison.html` is given. `links` has the address of each case, and of those traces that are shown."""
    by_llm: dict[str, list[Effect]] = {}
    for row in findings.effects[:MAX_EFFECTS]:
        by_llm.setdefault(words.llm_of(row), []).append(row)
    reading = []
    for each in findings.reading[:MAX_LISTED]:
        key = CaseKey(each.model_id, each.reasoning_effort, each.problem_id)
        slot = each.perturbation, each.variant, each.sample
        reading.append((each, links.get((key, None)), links.get((key, slot))))
    differing = sorted((row for row in findings.pairs if row.detectable), key=lambda row: -abs(row.difference))
    shifts = []
    for field, heading, form in _SHIFT_COLUMNS:
        if any(getattr(row, field) is not None for row in findings.effects):
            shifts.append((field, heading, form))
    return {
        "findings": findings,
        "words": words,
        "by_llm": by_llm,
        "shifts": shifts,
        "axis": _axis(findings.effects),
        "reading": reading,
        "differing": differing[:MAX_LISTED],
        "first_listed": FIRST_LISTED,
        "more_effects": len(findings.effects[MAX_EFFECTS:]),
    }


def comparison_bytes(findings: Findings) -> int:
    """About the room that it takes in a page."""
    rows = [*findings.effects[:MAX_EFFECTS], *findings.reading[:MAX_LISTED], *findings.pairs[:MAX_LISTED]]
    return ROW_BYTES * len(rows)


def inline_comparison(findings: Findings) -> str:
    """For a notebook's cell. It needs no script, and its styles touch nothing outside it."""
    style = (files("cot_analyzer.pages") / "static" / "comparison.css").read_text(encoding="utf-8")
    body = render("comparison.html", **comparison_view(findings, {}), llms=None)
    return f"<style>{style}</style>{body}"


def _axis(effects: Sequence[Effect]) -> tuple[float, float]:
    """Round ends that take in zero and every interval."""
    low = min([-AXIS_STEP, *(row.drop_low or 0 for row in effects)])
    high = max([AXIS_STEP, *(row.drop_high or 0 for row in effects)])
    return math.floor(low / AXIS_STEP) * AXIS_STEP, math.ceil(high / AXIS_STEP) * AXIS_STEP
