"""The commands that start from rollouts."""

from pathlib import Path
from typing import Annotated

from typer import Option

import cot_analyzer
from cot_analyzer.cli import options, tables
from cot_analyzer.commands.printing import CAVEAT, deliver, deliver_batches, ready, say
from cot_analyzer.recipe import DEFAULT_EMBEDDER

_KEYS = ["model_id", "reasoning_effort", "problem_id"]
_SLOT = [*_KEYS, "perturbation", "variant", "sample"]


def parse(
    files: options.Files,
    out: options.Out = None,
    manifest: options.Manifest = None,
    column: tables.Columns = None,
    constant: tables.Constants = None,
    source: tables.Format = None,
    skip_bad_rows: tables.SkipBadRows = False,
) -> None:
    """Find each rollout's answer and steps, and grade it if there is gold."""
    from cot_analyzer.analysis.parsing import parse_batches

    rollouts = tables.with_options(files, column, constant, skip_bad_rows, source)
    ready(rollouts, out, tables=[manifest])
    shown = [*_SLOT, "answer", "correct", "truncated", "n_steps", "entropy_score"]
    deliver_batches(parse_batches(rollouts, manifest), out, shown)


def vote(
    files: options.Files,
    out: options.Out = None,
    attempts: Annotated[Path | None, Option(help="A file for the table of single attempts.")] = None,
    manifest: options.Manifest = None,
    column: tables.Columns = None,
    constant: tables.Constants = None,
    source: tables.Format = None,
    skip_bad_rows: tables.SkipBadRows = False,
) -> None:
    """Elect each case's answer by entropy, beside plain majority and DeepConf's votes."""
    from cot_analyzer.analysis.voting import PART_COLUMNS, vote_and_attempts
    from cot_analyzer.traces.tool_output import ToolUse

    rollouts = tables.with_options(files, column, constant, skip_bad_rows, source)
    ready(rollouts, out, attempts, tables=[manifest])
    if out and not attempts:
        table = cot_analyzer.vote(rollouts, manifest=manifest)
    else:
        table, single = vote_and_attempts(rollouts, manifest)
        short = {} if attempts else {name: name.removeprefix("entropy_") for name in PART_COLUMNS}
        shown = [
            *_KEYS,
            "sample",
            "answer",
            "forced",
            "tokens",
            "finish",
            "seconds",
            *(ToolUse._fields if single["tool_calls"].sum() else ()),
            *short.values(),
            "weight",
        ]
        deliver(single.rename(short), attempts, shown)
    others = ["majority_answer", "tail_answer", "bottom10_answer"]
    deliver(table, out, [*_KEYS, "answer", "votes", "attempts", "weight", "method", *others, "correct"])
    if not out and table["correct"].count():
        names = {"correct": "elected", **{name.replace("answer", "correct"): name[:-7] for name in others}}
        counts = [f"{word} {table[name].sum()} of {table[name].count()}" for name, word in names.items()]
        say(f"Correct: {', '.join(counts)}.")


def witnesses(
    files: options.Files,
    out: options.Out = None,
    manifest: options.Manifest = None,
    column: tables.Columns = None,
    constant: tables.Constants = None,
    source: tables.Format = None,
    skip_bad_rows: tables.SkipBadRows = False,
) -> None:
    """Save the variants that are confirmed to break an answer, as problems for `rollout`."""
    rollouts = tables.with_options(files, column, constant, skip_bad_rows, source)
    ready(rollouts, out, tables=[manifest])
    table = cot_analyzer.witnesses(rollouts, manifest=manifest)
    deliver(table, out, ["problem_id", "perturbation", "problem", "found_on"])


def split(
    files: options.Files,
    out: options.Out = None,
    manifest: options.Manifest = None,
    seed: options.Seed = 0,
    originals: Annotated[int, Option(min=0, help="Probes from the original's rollouts.")] = 2,
    per_family: Annotated[int, Option(min=0, help="Probes from each family's rollouts.")] = 1,
    column: tables.Columns = None,
    constant: tables.Constants = None,
    source: tables.Format = None,
    skip_bad_rows: tables.SkipBadRows = False,
) -> None:
    """Set probe rollouts aside, so that features and labels share none."""
    from cot_analyzer.training.splitting import split_batches

    rollouts = tables.with_options(files, column, constant, skip_bad_rows, source)
    ready(rollouts, out, tables=[manifest])
    deliver_batches(split_batches(rollouts, manifest, seed, originals, per_family), out, [*_SLOT, "role"])


def label(
    files: options.Files,
    out: options.Out = None,
    manifest: options.Manifest = None,
    min_base_accuracy: Annotated[float, Option(min=0, max=1, help="Below this, a problem is unsolved.")] = 0.5,
    column: tables.Columns = None,
    constant: tables.Constants = None,
    source: tables.Format = None,
    skip_bad_rows: tables.SkipBadRows = False,
) -> None:
    """Label each case by its worst drop in accuracy under a perturbation. Needs gold."""
    rollouts = tables.with_options(files, column, constant, skip_bad_rows, source)
    ready(rollouts, out, tables=[manifest])
    table = cot_analyzer.label(rollouts, manifest=manifest, min_base_accuracy=min_base_accuracy)
    drop = ["max_drop", "drop_low", "drop_high", "could_be_noise"]
    deliver(table, out, [*_KEYS, "is_robust", *drop, "base_accuracy", "worst_family", "why_unlabelled"])


def features(
    files: options.Files,
    out: options.Out = None,
    groups: Annotated[str | None, Option(help="Some of stability,entropy,drift,structure,grounding.")] = None,
    manifest: options.Manifest = None,
    embedder: Annotated[str, Option(help="A sentence-transformers model or folder.")] = DEFAULT_EMBEDDER,
    jobs: options.Jobs = None,
    scheduler: options.Scheduler = None,
    column: tables.Columns = None,
    constant: tables.Constants = None,
    source: tables.Format = None,
    skip_bad_rows: tables.SkipBadRows = False,
) -> None:
    """Compute each case's features from its probe rollouts."""
    rollouts = tables.with_options(files, column, constant, skip_bad_rows, source)
    ready(rollouts, out, tables=[manifest])
    table = cot_analyzer.features(
        rollouts,
        groups=options.comma_list(groups),
        manifest=manifest,
        embedder=embedder,
        jobs=jobs,
        scheduler=scheduler,
    )
    sample = [
        "majority_share",
        "variant_agreement",
        "five_part_score",
        "path_distance",
        "log_trace_chars",
        "quantity_use",
    ]
    deliver(table, out, [*_KEYS, *(name for name in sample if name in table.columns)])
    if not out:
        say(f"Use --out for all {table.width} columns.")


def score(
    files: options.Files,
    out: options.Out = None,
    model: options.Model = None,
    manifest: options.Manifest = None,
    prior: Annotated[float, Option(help="The share of robust cases that you expect.")] = 0.5,
    embedder: Annotated[str | None, Option(help="A local copy of the classifier's embedder.")] = None,
    jobs: options.Jobs = None,
    scheduler: options.Scheduler = None,
    column: tables.Columns = None,
    constant: tables.Constants = None,
    source: tables.Format = None,
    skip_bad_rows: tables.SkipBadRows = False,
) -> None:
    """Give each case a verdict, with its reasons."""
    from cot_analyzer.verdict.classifier import SHIPPED
    from cot_analyzer.verdict.judge import tally_of

    rollouts = tables.with_options(files, column, constant, skip_bad_rows, source)
    ready(rollouts, out, tables=[manifest], settings=[model or SHIPPED])
    table = cot_analyzer.score(
        rollouts, model=model, manifest=manifest, prior=prior, embedder=embedder, jobs=jobs, scheduler=scheduler
    )
    deliver(table, out, [*_KEYS, "verdict", "p_robust", "reasons", "evidence"])
    if not out:
        say(f"{tally_of(table['verdict'])}. {CAVEAT}")
