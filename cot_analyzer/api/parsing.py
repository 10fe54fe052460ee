"""`parse`: rollouts to answers and steps."""

from typing import Any

import polars as pl

from cot_analyzer.api.progress import progress
from cot_analyzer.featurize.uncertainty import five_parts, token_entropy
from cot_analyzer.learning.labels import golds
from cot_analyzer.records import by_case
from cot_analyzer.storage.files import Source, Sources
from cot_analyzer.storage.rollout_rows import SLOT_SCHEMA, slot_cells
from cot_analyzer.storage.rollouts import read_rollouts
from cot_analyzer.traces.grading import is_correct
from cot_analyzer.traces.steps import Step
from cot_analyzer.traces.symbolic import math_verify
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


def parse(rollouts: Sources, *, manifest: Source | None = None) -> pl.DataFrame:
    """A row per rollout, in input order."""
    given = read_rollouts(rollouts, manifest)
    expected = {key: iter(golds(case)) for key, case in by_case(given).items()}
    rows = []
    with progress("Parsing", len(given)) as advance:
        for rollout in given:
            trace, gold, top = Trace(rollout), next(expected[rollout.key]), rollout.top_logprobs
            cells = {
                "answer": trace.answer.value if trace.answer else None,
                "correct": None if gold is None else is_correct(trace.answer, gold, math_verify),
                "truncated": trace.truncated,
                "entropy_score": None if top is None else five_parts(token_entropy(top)).score,
                "n_tokens": rollout.n_tokens,
                "n_steps": len(trace.steps),
                "steps": [_step(trace, step) for step in trace.steps],
            }
            rows.append(slot_cells(rollout) | cells)
            advance(1)
    return pl.DataFrame(rows, schema=_SCHEMA)


def _step(trace: Trace, step: Step) -> dict[str, object]:
    token_start, token_end = step.token_span or (None, None)
    text = trace.text[step.start : step.end]
    return step._asdict() | {
        "text": text,
        "values": list(step.values),
        "token_start": token_start,
        "token_end": token_end,
    }
