"""`perturb`: problems to variants."""

import os
from collections.abc import Sequence
from dataclasses import replace

import polars as pl
import regex

from cot_analyzer.engines.server_options import ServerOptions
from cot_analyzer.errors import UserError
from cot_analyzer.io.problems import read_problems
from cot_analyzer.io.progress import progress
from cot_analyzer.io.tables.files import COMPRESSED, TABLE_ENDINGS, PathLike, Sources
from cot_analyzer.perturbations.problem import Problem
from cot_analyzer.perturbations.rewrite import REWRITES, TRANSLATE
from cot_analyzer.perturbations.rules import RULES
from cot_analyzer.perturbations.templates import TEMPLATE
from cot_analyzer.recipe import Recipe
from cot_analyzer.records import Variant
from cot_analyzer.runs.engine_choice import engine_name, start_engine
from cot_analyzer.runs.settings import resolve_recipe
from cot_analyzer.runs.variants import (
    Gaps,
    Rewrites,
    check_families,
    make_variants,
    write_rewrites,
)

# problems/*, or my problems.csv
_PATH = regex.compile(r"(?ai)[\w./\\~*:-]+|.*\L<endings>|.*/\*+", endings=(*TABLE_ENDINGS, *COMPRESSED, ".toml"))


def perturb(
    problems: Sources,
    *,
    seed: int = 0,
    families: Sequence[str] | None = None,
    variants: int = 3,
    llm: str | None = None,
    engine: str | None = None,
    servers: ServerOptions | None = None,
    recipe: PathLike | Recipe | None = None,
) -> pl.DataFrame:
    """Each problem, its user's own variants, and up to `variants` new ones per family.

    `problems` is a table, a file, or the text of one problem or several. With `llm`, that model writes the
    challenge's five families, and `translate` if `families` names it.

    Returns a table that `rollout` takes: `problem_id`, `perturbation`, `variant`, `problem`, `gold`, `keeps_answer`
    and `writer`.
    """
    settings = resolve_recipe(recipe, None)
    settings = replace(settings, writer=llm or settings.writer)
    if variants < 1:
        raise UserError(f"--variants is {variants}; it must be 1 or more.")
    families = families.split(",") if isinstance(families, str) else families
    usual = [family for family in REWRITES if family != TRANSLATE] if settings.writer else list(RULES)
    needed = dict.fromkeys(families or [*usual, TEMPLATE], variants)
    check_families(list(needed), settings)
    table = read_problems(_as_rows(problems), seed)
    rewrites: Rewrites = {}
    if settings.writer:
        servers = servers or ServerOptions()
        name = engine_name(engine, servers)
        work = [(problem, needed) for problem in table]
        write_rewrites(work, lambda: start_engine(name, settings.writer, settings, servers), settings, seed, rewrites)
    rows = []
    gaps = Gaps(settings)
    with progress("Perturbing", len(table)) as advance:
        for problem in table:
            own = {variant.perturbation for variant in problem.variants}
            wanted = {family: count for family, count in needed.items() if family not in own}
            made = make_variants(problem, wanted, settings, seed, rewrites)
            gaps.note(problem, wanted, made)
            rows += [_row(problem, variant) for variant in (problem.original, *problem.variants, *made)]
            advance(1)
    gaps.report()
    schema = dict.fromkeys(rows[0], pl.String) | {"keeps_answer": pl.Boolean}
    frame = pl.DataFrame(rows, schema=schema)
    return frame.drop(c for c in ("group", "model_id", "reasoning_effort") if frame[c].is_null().all())


def _as_rows(problems: Sources) -> Sources:
    """Strings that name no file, and are not spelled like one, are the problems themselves."""
    texts = [problems] if isinstance(problems, str) else problems
    if not isinstance(texts, list | tuple) or not texts:
        return problems
    are_problems = all(isinstance(t, str) and not _PATH.fullmatch(t) and not os.path.exists(t) for t in texts)  # noqa: PTH110
    return [{"problem": text} for text in texts] if are_problems else problems


def _row(problem: Problem, variant: Variant) -> dict[str, object]:
    return {
        "problem_id": problem.problem_id,
        "perturbation": variant.perturbation,
        "variant": variant.variant,
        "problem": variant.text,
        "gold": variant.gold,
        "keeps_answer": variant.keeps_answer,
        "writer": variant.writer,
        "group": problem.group,
        "model_id": problem.model_id,
        "reasoning_effort": problem.reasoning_effort,
    }
