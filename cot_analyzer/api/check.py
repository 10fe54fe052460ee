"""`check`: one problem, from its text to a verdict."""

from tempfile import TemporaryDirectory

import polars as pl

from cot_analyzer.api.runs import rollout
from cot_analyzer.api.scoring import score
from cot_analyzer.api.voting import attempt_table, vote
from cot_analyzer.engines.server_options import ServerOptions
from cot_analyzer.errors import UserError
from cot_analyzer.hashing import problem_id_of
from cot_analyzer.recipe import Recipe
from cot_analyzer.records import DEFAULT_EFFORT
from cot_analyzer.storage.files import PathLike
from cot_analyzer.storage.rollouts import read_rollouts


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
) -> pl.DataFrame:
    """One row: the verdict, the voted `answer`, and under `rollouts` what each variant was and got."""
    if not problem.strip():
        raise UserError("The problem is empty. Give its text, in quotes.")
    problem_id = problem_id_of(problem)
    with TemporaryDirectory() as scratch:
        made = rollout(
            pl.DataFrame({"problem_id": [problem_id], "problem": [problem]}),
            out or scratch,
            llm=llm,
            engine=engine,
            servers=servers,
            recipe=recipe,
            model=model,
            seed=seed,
            reasoning_effort=reasoning_effort,
        ).filter(problem_id=problem_id, model_id=llm, reasoning_effort=reasoning_effort)
    ordered = sorted(read_rollouts(made), key=lambda r: (not r.is_original, r.slot))
    return score(made, model=model).with_columns(
        answer=vote(made)["answer"], rollouts=attempt_table(ordered).to_struct().implode()
    )
