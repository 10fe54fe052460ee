"""`rollout`: problems to rollouts, in a folder that can be resumed."""

import polars as pl

from cot_analyzer.engines.server_options import ServerOptions
from cot_analyzer.io.tables.files import PathLike, Sources
from cot_analyzer.recipe import Recipe
from cot_analyzer.records import DEFAULT_EFFORT
from cot_analyzer.runs.running import sample_into
from cot_analyzer.runs.settings import flag_settings


def rollout(
    problems: Sources,
    out: PathLike,
    *,
    llm: str | None = None,
    engine: str | None = None,
    servers: ServerOptions | None = None,
    recipe: PathLike | Recipe | None = None,
    model: PathLike | None = None,
    seed: int = 0,
    reasoning_effort: str = DEFAULT_EFFORT,
    stop_after: int | None = None,
    max_tokens: int | None = None,
    dtype: str | None = None,
    until_sure: int | None = None,
    sandbox: bool = True,
) -> pl.DataFrame:
    """Samples what the folder `out` still lacks, and returns all its rollouts.

    `llm` and `reasoning_effort` serve the rows that name none. `stop_after` ends a problem's attempts on the
    original once that many agree. `until_sure` samples each case in rounds, until its verdict is sure or it has that
    many probes, and then looks for a witness. These override the recipe, as `max_tokens` and `dtype` do. Without
    `sandbox`, the Python that a recipe lets the model run has the caller's rights.

    Columns: `model_id`, `reasoning_effort`, `problem_id`, `perturbation`, `variant`, `sample`, `role`, `problem`,
    `text`, `reasoning`, `finish_reason`, `gold`, `keeps_answer`, `group`, `starts_in_thinking`, `seed`, `seconds`,
    `tokens`, `logprobs`, `top_logprobs`, `forced_answers`, `replays`, `cot_format`.
    """
    flags = flag_settings(max_tokens, dtype, until_sure)
    parts = sample_into(
        problems, out, llm, engine, servers, recipe, model, seed, reasoning_effort, stop_after, flags, sandbox=sandbox
    )
    return pl.concat(pl.read_parquet(part, glob=False) for part in parts)
