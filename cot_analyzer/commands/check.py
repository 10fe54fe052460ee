"""`check`: one problem, from its text to a verdict."""

from tempfile import TemporaryDirectory

import polars as pl

from cot_analyzer.analysis.judging import verdict_frame, verdicts_of
from cot_analyzer.analysis.symbolic import math_verify
from cot_analyzer.analysis.voting import attempt_table
from cot_analyzer.answers.grading import is_correct
from cot_analyzer.engines.server_options import ServerOptions
from cot_analyzer.errors import UserError
from cot_analyzer.hashing import problem_id_of
from cot_analyzer.io.rollouts import read_rollouts
from cot_analyzer.io.tables.files import PathLike
from cot_analyzer.recipe import Recipe
from cot_analyzer.records import DEFAULT_EFFORT, WITH_PYTHON, Rollout
from cot_analyzer.runs.running import sample_into
from cot_analyzer.runs.settings import flag_settings
from cot_analyzer.traces.trace import Trace
from cot_analyzer.verdict.wording import in_words


def check(
    problem: str,
    *,
    llm: str,
    out: PathLike | None = None,
    engine: str | None = None,
    servers: ServerOptions | None = None,
    recipe: PathLike | Recipe | None = None,
    model: PathLike | None = None,
    seed: int = 0,
    reasoning_effort: str = DEFAULT_EFFORT,
    gold: str | None = None,
    max_tokens: int | None = None,
    dtype: str | None = None,
    until_sure: int | None = None,
    sandbox: bool = True,
) -> pl.DataFrame:
    """One row: the columns of `score`, and under `rollouts` what each variant was and got.

    `gold` fills the columns `correct`. It changes neither the rollouts nor the verdict. `until_sure` samples in
    rounds, until the verdict is sure or there are that many probes, and then looks for a witness. Without `sandbox`,
    the Python that a recipe lets the model run has the caller's rights.

    Columns: `model_id`, `reasoning_effort`, `problem_id`, `p_robust`, `is_robust`, `reasons`, `evidence`, `verdict`,
    `answer`, `n_rollouts`, `worst_family`, `witness`, `rollouts`, `correct`, `reason_list`.
    """
    if not problem.strip():
        raise UserError("The problem is empty. Give its text, in quotes.")
    gold = None if gold is None else str(gold).strip()
    if gold == "":
        raise UserError("--gold is empty. Give the right answer, or leave it out.")
    problem_id = problem_id_of(problem)
    table = pl.DataFrame({"problem_id": [problem_id], "problem": [problem]})
    flags = flag_settings(max_tokens, dtype, until_sure)
    with TemporaryDirectory() as scratch:
        parts = sample_into(
            table,
            out or scratch,
            llm,
            engine,
            servers,
            recipe,
            model,
            seed,
            reasoning_effort,
            None,
            flags,
            kept=bool(out),
            sandbox=sandbox,
        )
        same_effort = pl.col("reasoning_effort").is_in([reasoning_effort, reasoning_effort + WITH_PYTHON])
        made = pl.scan_parquet(parts, glob=False).filter(same_effort, problem_id=problem_id, model_id=llm).collect()
    if made.is_empty():
        raise UserError(f"Every rollout of this problem failed. The reasons are in {out}.")
    ordered = sorted(read_rollouts(made), key=lambda r: (not r.is_original, r.slot))
    verdicts = verdicts_of(made, model)
    (verdict,) = verdicts.values()
    attempts = _attempts(ordered, gold)
    with_answer = attempts.filter(pl.col("answer") == pl.lit(verdict.answer, pl.String))
    return verdict_frame(verdicts).with_columns(
        rollouts=attempts.to_struct().implode(),
        correct=pl.lit(None if gold is None else with_answer["correct"].head(1).any(), pl.Boolean),
        reason_list=pl.Series([[in_words(reason) for reason in verdict.records]]),
    )


def _attempts(rollouts: list[Rollout], gold: str | None) -> pl.DataFrame:
    traces = [Trace(rollout) for rollout in rollouts]
    correct = [None if gold is None else is_correct(trace.outcome, gold, math_verify) for trace in traces]
    return attempt_table(rollouts).with_columns(
        correct=pl.Series(correct, dtype=pl.Boolean),
        trace=pl.Series([trace.text for trace in traces]),
        role=pl.Series([rollout.role for rollout in rollouts], dtype=pl.String),
    )
