"""`rescore`: adds logprobs to text-only traces, and replays to cases, by a forward pass."""

from pathlib import Path

import polars as pl

from cot_analyzer.engines.server_options import ServerOptions
from cot_analyzer.io.tables.files import PathLike, Source, Sources
from cot_analyzer.io.tables.writing import write_batches
from cot_analyzer.recipe import Recipe
from cot_analyzer.runs.rescoring import rescoring


def rescore(
    rollouts: Sources,
    out: PathLike | None = None,
    *,
    llm: str | None = None,
    engine: str | None = None,
    servers: ServerOptions | None = None,
    recipe: PathLike | Recipe | None = None,
    manifest: Source | None = None,
    replay: bool = False,
) -> pl.DataFrame:
    """The rollouts in input order. Those without top logprobs gain them, and `logprobs_model` says from which LLM.

    That is `llm`, or else each row's own. It reads the trace as its reply to the problem, under the prompt of
    `recipe`: by default the problem alone, and for a folder from `rollout` that run's prompt. With `out`, the table
    is also written there, and a job that was killed resumes.

    With `replay`, one trace of each case's original is also read under its variants' prompts, and gains `replays`.
    Only probes are read then.

    Columns: `model_id`, `reasoning_effort`, `problem_id`, `perturbation`, `variant`, `sample`, `role`, `problem`,
    `text`, `reasoning`, `finish_reason`, `gold`, `keeps_answer`, `group`, `starts_in_thinking`, `seed`, `seconds`,
    `tokens`, `logprobs`, `top_logprobs`, `forced_answers`, `replays`, `cot_format`, `logprobs_model`,
    `original_problem`.
    """
    with rescoring(rollouts, out, llm, engine, servers, recipe, manifest, replay) as batches:
        frames = list(batches)
        if out is not None:
            write_batches(frames, Path(out))
    return pl.concat(frames)
