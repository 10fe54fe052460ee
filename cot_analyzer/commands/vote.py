"""`vote`: each case's answer, from the attempts at its original."""

import polars as pl

from cot_analyzer.analysis.voting import attempt_table, each_case, vote_table
from cot_analyzer.io.tables.files import Source, Sources


def vote(rollouts: Sources, *, manifest: Source | None = None) -> pl.DataFrame:
    """`answer`, `votes` and `weight` are the entropy vote's, or the plain majority's where logprobs are lacking.

    Columns: `model_id`, `reasoning_effort`, `problem_id`, `answer`, `votes`, `weight`, `attempts`, `method`,
    `majority_answer`, `tail_answer`, `bottom10_answer`, `correct`, `majority_correct`, `tail_correct`,
    `bottom10_correct`.
    """
    return vote_table(each_case(rollouts, manifest))


def attempts(rollouts: Sources, *, manifest: Source | None = None) -> pl.DataFrame:
    """A row per attempt that `vote` sees.

    Columns: `model_id`, `reasoning_effort`, `problem_id`, `perturbation`, `variant`, `sample`, `problem`, `answer`,
    `forced`, `tokens`, `finish`, `seconds`, `entropy_mean`, `entropy_recent`, `entropy_std`, `entropy_high_share`,
    `entropy_calm_run`, `entropy_score`, `weight`, `tail`, `bottom10`, `tool_calls`, `tool_errors`, `tool_timeouts`.
    """
    return attempt_table(rollout for _, case in each_case(rollouts, manifest) for rollout in case)
