"""The command that adds logprobs to saved traces."""

from pathlib import Path
from typing import Annotated

from typer import Option

from cot_analyzer.cli import options, tables
from cot_analyzer.engines.server_options import ServerOptions


def rescore(
    files: options.Files,
    out: Annotated[Path, Option(help="A .parquet, .jsonl or .csv file. The same command resumes a killed job.")],
    llm: Annotated[str | None, Option(help="The LLM that reads the traces. Default: each row's own.")] = None,
    recipe: Annotated[
        str | None,
        Option(help="A TOML file or preset with the traces' prompt. Default: the problem alone, or a run's own."),
    ] = None,
    manifest: options.Manifest = None,
    engine: options.EngineName = None,
    url: options.Urls = None,
    concurrency: options.Concurrency = ServerOptions.concurrency,
    timeout: options.Timeout = ServerOptions.timeout,
    retries: options.Retries = ServerOptions.retries,
    patience: options.Patience = None,
    replay: Annotated[
        bool, Option("--replay", help="Also read one trace of each original under its variants.")
    ] = False,
    column: tables.Columns = None,
    constant: tables.Constants = None,
    source: tables.Format = None,
    skip_bad_rows: tables.SkipBadRows = False,
) -> None:
    """Add logprobs to text-only traces, or replays to cases, by a forward pass."""
    from cot_analyzer.io.tables.writing import write_batches
    from cot_analyzer.runs.rescoring import rescoring

    rollouts = tables.with_options(files, column, constant, skip_bad_rows, source)
    servers = ServerOptions(tuple(url or ()), concurrency, timeout, retries, patience)
    with rescoring(rollouts, out, llm, engine, servers, recipe, manifest, replay) as batches:
        write_batches(batches, out)
