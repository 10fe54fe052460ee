"""The commands that start from problems."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

import cot_analyzer
from cot_analyzer.cli import options, tables
from cot_analyzer.commands.printing import deliver, print_verdict, ready, say
from cot_analyzer.engines.server_options import ServerOptions


def perturb(
    problems: options.Problems,
    out: options.Out = None,
    seed: options.Seed = 0,
    families: Annotated[str | None, Option(help="Comma-separated. Default: all that can be made.")] = None,
    variants: Annotated[int, Option(help="Variants per family, at most.")] = 3,
    llm: Annotated[str | None, Option(help="An LLM that writes the challenge's five families.")] = None,
    recipe: options.RecipeFile = None,
    engine: options.EngineName = None,
    url: options.Urls = None,
    concurrency: options.Concurrency = ServerOptions.concurrency,
    timeout: options.Timeout = ServerOptions.timeout,
    retries: options.Retries = ServerOptions.retries,
    patience: options.Patience = None,
    column: tables.Columns = None,
    constant: tables.Constants = None,
    skip_bad_rows: tables.SkipBadRows = False,
) -> None:
    """Write variants of each problem that a robust solver would answer just as well."""
    given = tables.with_options(problems, column, constant, skip_bad_rows)
    ready(None, out, tables=[given], settings=[recipe])
    table = cot_analyzer.perturb(
        Path(given) if isinstance(given, str) else given,
        seed=seed,
        families=options.comma_list(families),
        variants=variants,
        llm=llm,
        recipe=recipe,
        engine=engine,
        servers=ServerOptions(tuple(url or ()), concurrency, timeout, retries, patience),
    )
    deliver(table, out, ["problem_id", "perturbation", "variant", "problem"])


def rollout(
    problems: options.Problems,
    out: Annotated[Path, Option(help="The run's folder. The same command resumes it.")],
    llm: Annotated[str | None, Option(help="The LLM under study, for rows without a model_id.")] = None,
    recipe: options.RecipeFile = None,
    model: options.Model = None,
    seed: options.Seed = 0,
    reasoning_effort: options.Effort = "default",
    stop_after: Annotated[
        int | None, Option(min=1, metavar="N", help="Stop a problem's remaining attempts once N agree.")
    ] = None,
    engine: options.EngineName = None,
    url: options.Urls = None,
    concurrency: options.Concurrency = ServerOptions.concurrency,
    timeout: options.Timeout = ServerOptions.timeout,
    retries: options.Retries = ServerOptions.retries,
    patience: options.Patience = None,
    max_tokens: options.MaxTokens = None,
    dtype: options.Dtype = None,
    until_sure: options.UntilSure = None,
    no_sandbox: options.NoSandbox = False,
    column: tables.Columns = None,
    constant: tables.Constants = None,
    skip_bad_rows: tables.SkipBadRows = False,
) -> None:
    """Sample an LLM on each problem and its variants, with logprobs."""
    from cot_analyzer.runs.running import sample_into
    from cot_analyzer.runs.settings import flag_settings

    given = tables.with_options(problems, column, constant, skip_bad_rows)
    servers = ServerOptions(tuple(url or ()), concurrency, timeout, retries, patience)
    flags = flag_settings(max_tokens, dtype, until_sure)
    sample_into(
        given,
        out,
        llm,
        engine,
        servers,
        recipe,
        model,
        seed,
        reasoning_effort,
        stop_after,
        flags,
        sandbox=not no_sandbox,
    )


def check(
    problem: Annotated[str, Argument(help="The problem's text.")],
    llm: Annotated[str, Option(help="The LLM under study.")],
    out: Annotated[Path | None, Option(help="A folder in which to keep the rollouts.")] = None,
    recipe: options.RecipeFile = None,
    model: options.Model = None,
    seed: options.Seed = 0,
    reasoning_effort: options.Effort = "default",
    engine: options.EngineName = None,
    url: options.Urls = None,
    concurrency: options.Concurrency = ServerOptions.concurrency,
    timeout: options.Timeout = ServerOptions.timeout,
    retries: options.Retries = ServerOptions.retries,
    patience: options.Patience = None,
    max_tokens: options.MaxTokens = None,
    dtype: options.Dtype = None,
    gold: Annotated[str | None, Option(help="The right answer, to grade with. The verdict does not use it.")] = None,
    traces: Annotated[bool, Option("--traces", "--show-traces", help="Print every trace too.")] = False,
    until_sure: options.UntilSure = None,
    no_sandbox: options.NoSandbox = False,
) -> None:
    """Perturb, sample and score one problem, and explain the verdict."""
    servers = ServerOptions(tuple(url or ()), concurrency, timeout, retries, patience)
    verdict = cot_analyzer.check(
        problem,
        llm=llm,
        out=out,
        recipe=recipe,
        model=model,
        seed=seed,
        reasoning_effort=reasoning_effort,
        engine=engine,
        servers=servers,
        gold=gold,
        max_tokens=max_tokens,
        dtype=dtype,
        until_sure=until_sure,
        sandbox=not no_sandbox,
    )
    print_verdict(verdict.row(0, named=True), traces)
    if until_sure is None and verdict["verdict"][0] in ("unsure", "spurious") and verdict["witness"][0] is None:
        say("--until-sure 40 samples until the verdict is sure, and confirms a variant that breaks the answer.")
