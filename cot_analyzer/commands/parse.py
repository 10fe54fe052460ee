"""`parse`: rollouts to answers and steps."""

import polars as pl

from cot_analyzer.analysis.parsing import parse_batches
from cot_analyzer.io.tables.files import Source, Sources


def parse(rollouts: Sources, *, manifest: Source | None = None) -> pl.DataFrame:
    """A row per rollout, in input order.

    Columns: `model_id`, `reasoning_effort`, `problem_id`, `perturbation`, `variant`, `sample`, `answer`, `correct`,
    `truncated`, `entropy_score`, `n_tokens`, `n_steps`, `steps`.
    """
    return pl.concat(parse_batches(rollouts, manifest))
