"""The table of parsed rollouts, a batch at a time."""

from collections.abc import Iterator
from typing import Any

import polars as pl

from cot_analyzer.analysis.symbolic import math_verify
from cot_analyzer.answers.grading import is_correct
from cot_analyzer.featurize.uncertainty import five_parts, token_entropy
from cot_analyzer.io.progress import progress
from cot_analyzer.io.rollouts import open_rollouts
from cot_analyzer.io.sources.rollout_rows import SLOT_SCHEMA, slot_cells
from cot_analyzer.io.tables.table import Source, Sources
from cot_analyzer.records import ORIGINAL, Rollout
from cot_analyzer.traces.gold import gold_for
from cot_analyzer.traces.steps import Step
from cot_analyzer.traces.trace import Trace

_STEP = pl.Struct(
    [pl.Field(name, pl.String) for name in ("role", "section", "text")]
    + [pl.Field("values", pl.List(pl.String))]
    + [pl.Field(name, pl.Int64) for name in ("start", "end", "token_start", "token_end")]
)
_SCHEMA: dict[str, Any] = SLOT_SCHEMA | {
    "answer": pl.String,
    "correct": pl.Boolean,
    "truncated": pl.Boolean,
    "entropy_score": pl.Float64,
    "n_tokens": pl.Int64,
    "n_steps": pl.Int64,
    "steps": pl.List(_STEP),
}


def parse_batches(rollouts: Sources, manifest: Source | None = None) -> Iterator[pl.DataFrame]:
    """The table of `parse` in pieces. It holds every step's text, so it is as large as the input."""
    with open_rollouts(rollouts, manifest) as given, progress("Parsing", len(given)) as advance:
        golds = {info.key: info.gold for info in reversed(given.infos) if info.gold and info.perturbation == ORIGINAL}
        for batch in given.batches():
            yield pl.DataFrame([_row(each, gold_for(each, golds.get(each.key))) for each in batch], schema=_SCHEMA)
            advance(len(batch))


def _row(rollout: Rollout, gold: str | None) -> dict[str, object]:
    trace, top = Trace(rollout), rollout.top_logprobs
    return slot_cells(rollout) | {
        "answer": trace.answer.value if trace.answer else None,
        "correct": None if gold is None else is_correct(trace.answer, gold, math_verify),
        "truncated": trace.truncated,
        "entropy_score": None if top is None else five_parts(token_entropy(top)).score,
        "n_tokens": rollout.n_tokens,
        "n_steps": len(trace.steps),
        "steps": [_step(trace, step) for step in trace.steps],
    }


def _step(trace: Trace, step: Step) -> dict[str, object]:
    token_start, token_end = step.token_span or (None, None)
    text = trace.text[step.start : step.end]
    return step._asdict() | {
        "text": text,
        "values": list(step.values),
        "token_start": token_start,
        "token_end": token_end,
    }
