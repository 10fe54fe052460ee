"""`rollout`: problems to rollouts, in a folder that can be resumed."""

import json
import logging
import time
from collections import Counter
from collections.abc import Callable
from contextlib import closing
from dataclasses import replace
from functools import partial
from importlib.metadata import version
from pathlib import Path
from typing import Any

import polars as pl

from cot_analyzer.api.progress import progress
from cot_analyzer.api.settings import resolve_recipe
from cot_analyzer.api.variants import Rewrites, check_families, make_variants, wanted_rewrites, write_rewrites
from cot_analyzer.engines.base import Engine, Failure
from cot_analyzer.engines.choose import engine_name, start_engine
from cot_analyzer.engines.redaction import is_secret
from cot_analyzer.engines.server_options import ServerOptions
from cot_analyzer.errors import UserError
from cot_analyzer.perturbations.problem import Problem
from cot_analyzer.recipe import Recipe, preset_names
from cot_analyzer.records import DEFAULT_EFFORT, PROBE, CaseKey, Rollout
from cot_analyzer.sampling.case import CaseRun
from cot_analyzer.sampling.loop import Outcome, SamplingLoop
from cot_analyzer.sampling.plan import Job, plan_case, variants_needed
from cot_analyzer.storage.atomic import write_text
from cot_analyzer.storage.files import PathLike, Sources
from cot_analyzer.storage.problems import read_problems
from cot_analyzer.storage.runs import (
    FAILURES_FILE,
    REWRITES_FILE,
    RUN_FILE,
    RUN_FORMAT,
    SAVE_SECONDS,
    RunFolder,
    open_run,
)
from cot_analyzer.traces.symbolic import math_verify

log = logging.getLogger(__name__)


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
) -> pl.DataFrame:
    """Samples what the folder `out` still lacks, and returns all its rollouts.

    `llm` and `reasoning_effort` serve the rows that name none. `stop_after` ends a problem's attempts on the
    original once that many agree.
    """
    parts = sample_into(problems, out, llm, engine, servers, recipe, model, seed, reasoning_effort, stop_after)
    return pl.concat(pl.read_parquet(part, glob=False) for part in parts)


def sample_into(
    problems: Sources,
    out: PathLike,
    llm: str | None,
    engine: str | None,
    servers: ServerOptions | None,
    recipe: PathLike | Recipe | None,
    model: PathLike | None,
    seed: int,
    reasoning_effort: str,
    stop_after: int | None,
) -> list[Path]:
    """The work of `rollout`. Returns the folder's files of rollouts, which may not fit in memory."""
    settings = resolve_recipe(recipe, model)
    if stop_after is not None:
        settings = settings.override({"probes": {"stop_after_agreement": stop_after}}, "--stop-after")
    servers = servers or ServerOptions()
    name = engine_name(engine, servers)
    cases = _cases(read_problems(problems, seed), llm, reasoning_effort)
    recipes = {key.model_id: settings.for_llm(key.model_id) for key in cases}
    for own in recipes.values():
        check_families([*own.probes.families, *own.labels.families], own)
    tally = _Tally()
    _forget_secrets(Path(out) / RUN_FILE)
    with open_run(Path(out), {"engine": name, "seed": seed, "llm": llm, "recipe": _fixed(settings)}) as folder:
        saved = folder.saved()
        for model_id, own in recipes.items():
            mine = {key: problem for key, problem in cases.items() if key.model_id == model_id}
            start = partial(start_engine, name, recipe=own, servers=servers)
            # The writer may be named by a stranger's classifier.
            start_writer = partial(start, may_ask=False)
            rewrites = _rewrites(folder, list(mine.values()), start_writer, own, seed) if own.writer else {}
            runs = []
            for key, problem in mine.items():
                needed = variants_needed(problem, own)
                if own.writer and wanted_rewrites(problem, needed).keys() - rewrites.keys():
                    # A rewrite added later would renumber the variants, so the whole case waits for it.
                    tally.failures.append(key._asdict() | {"reason": "a rewrite failed"})
                    continue
                made = make_variants(problem, needed, own, seed, rewrites)
                jobs = plan_case(key, problem, made, own)
                _check_unchanged(folder, jobs, saved.get(key, []))
                runs.append(CaseRun(jobs, own, saved.get(key, ()), math_verify))
                runs[-1].drop_needless()
            if any(run.unmade for run in runs):
                with closing(start(model_id)) as started:
                    _sample(started, model_id, runs, own, seed, folder, tally)
            tally.screened_out += sum(run.screened_out for run in runs)
        folder.save()
        tally.report(folder, sum(map(len, saved.values())))
        return folder.parts()


def _fixed(recipe: Recipe) -> dict[str, object]:
    """The settings that a resumed run must share. How much runs at once does not change what is sampled."""
    free = ("gpu_memory_utilization", "max_num_seqs", "max_num_batched_tokens", "tensor_parallel_size")
    vllm = {name: value for name, value in recipe.vllm.items() if name not in free}
    return _recordable({k: v for k, v in replace(recipe, vllm=vllm).to_dict().items() if k != "batch_size"})


def _recordable(settings: dict[str, Any]) -> dict[str, Any]:
    """Without keys, `cuda_graphs` (which only changes the speed), or tables that held nothing else."""

    def cleaned(table: dict[str, Any]) -> dict[str, Any]:
        kept = {k: v for k, v in table.items() if isinstance(v, dict) or not (is_secret(k) or k == "cuda_graphs")}
        inner = {name: cleaned(value) for name, value in kept.items() if isinstance(value, dict) and value}
        return {name: value for name, value in (kept | inner).items() if value or name not in inner}

    return {"template_kwargs": {}, "vllm": {}, "llm": {}} | cleaned(settings)


def _forget_secrets(record: Path) -> None:
    """A run from an earlier release may have stored a key of one LLM, which would count as a changed setting."""
    try:
        content = json.loads(record.read_bytes())
        stored = content["settings"]["recipe"]
        content["settings"]["recipe"] = _recordable(stored)
    except (OSError, ValueError, TypeError, KeyError, AttributeError):
        return  # A new run, or a damaged one, which opening it reports.
    if content.get("cot_run_format") == RUN_FORMAT and content["settings"]["recipe"] != stored:
        write_text(record, json.dumps(content, indent=1, ensure_ascii=False) + "\n")


def _cases(problems: list[Problem], llm: str | None, effort: str) -> dict[CaseKey, Problem]:
    cases: dict[CaseKey, Problem] = {}
    for problem in problems:
        model_id = problem.model_id or llm
        if not model_id:
            raise UserError(f"No LLM is named for {problem.problem_id}. Give --llm, or a `model_id` column.")
        key = CaseKey(model_id, problem.reasoning_effort or effort, problem.problem_id)
        if cases.setdefault(key, problem).text != problem.text:
            raise UserError(f"Two problems for {model_id} share the id {problem.problem_id}. Give each its own.")
    if llm and (others := sorted({key.model_id for key in cases} - {llm})):
        log.info("Rows that name their own LLM are sampled from it, not from --llm: %s.", ", ".join(others))
    return cases


def _rewrites(
    folder: RunFolder, problems: list[Problem], start: Callable[[str], Engine], recipe: Recipe, seed: int
) -> Rewrites:
    """Rewrites are saved, because an engine may not write the same ones again."""
    stored = folder.read_json(REWRITES_FILE)
    rewrites: Rewrites = stored.setdefault(recipe.writer, {})
    saved_at = time.monotonic()

    def save(patience: float = SAVE_SECONDS) -> None:
        nonlocal saved_at
        if rewrites and time.monotonic() - saved_at >= patience:
            folder.write_json(REWRITES_FILE, stored)
            saved_at = time.monotonic()

    try:
        work = [(problem, variants_needed(problem, recipe)) for problem in problems]
        write_rewrites(work, partial(start, recipe.writer), recipe, seed, rewrites, save)
    finally:
        save(patience=0)
    return rewrites


def _check_unchanged(folder: RunFolder, jobs: list[Job], saved: list[Rollout]) -> None:
    planned = {job.slot: (job.variant.text, job.variant.gold, job.role) for job in jobs}
    for old in saved:
        if planned.get(old.slot) != (old.problem, old.gold, old.role):
            raise UserError(
                f"{folder.path} holds rollouts of {old.key.problem_id} ({old.perturbation}) for another text or "
                "gold answer. Give the changed problem a new id, or choose another --out."
            )


def _sample(
    engine: Engine,
    model_id: str,
    runs: list[CaseRun],
    recipe: Recipe,
    seed: int,
    folder: RunFolder,
    tally: "_Tally",
) -> None:
    ours = {"cot-analyzer": version("cot-analyzer")}
    folder.note_engine(model_id, ours | engine.describe())
    loop = SamplingLoop(engine, recipe, seed)
    with progress(f"Sampling {model_id}", sum(len(run.unmade) for run in runs)) as advance:
        for outcomes in loop.run(runs):
            folder.add([outcome.result for outcome in outcomes if isinstance(outcome.result, Rollout)])
            tally.count(outcomes, recipe)
            advance(len(outcomes))
    folder.save()
    folder.note_engine(model_id, ours | engine.describe())
    tally.counts["unforced"] += loop.unforced


class _Tally:
    """What a run did, for the lines that it ends with."""

    def __init__(self) -> None:
        self.counts: Counter[str] = Counter()
        self.failures: list[dict[str, object]] = []
        self.screened_out = 0

    def count(self, outcomes: list[Outcome], recipe: Recipe) -> None:
        for job, result in outcomes:
            if isinstance(result, Failure):
                slot = dict(zip(("perturbation", "variant", "sample"), job.slot, strict=True))
                self.failures.append(job.key._asdict() | slot | {"reason": result.reason})
            elif result is not None:
                self.counts["made"] += 1
                self.counts["truncated"] += result.finish_reason == "length"
                expected = job.role == PROBE and recipe.sampling.top_logprobs > 0
                self.counts["bare"] += expected and result.top_logprobs is None

    def report(self, folder: RunFolder, resumed: int) -> None:
        counts = self.counts
        log.info("%d new rollouts in %s, beside %d already there.", counts["made"], folder.path, resumed)
        if self.screened_out:
            log.info("%d cases were screened out, because the LLM does not solve them.", self.screened_out)
        if counts["bare"]:
            log.warning(
                "%d rollouts came without logprobs, so they give no entropy features and may lack checkpoints.",
                counts["bare"],
            )
        if counts["unforced"]:
            log.warning("%d answers could not be forced; the context may be too short.", counts["unforced"])
        if counts["truncated"] > counts["made"] / 4:
            log.warning(
                "%d rollouts ran into the token cap, and labels count those as wrong. For a model that thinks at "
                "length, raise sampling.max_tokens or choose another --recipe (%s).",
                counts["truncated"],
                ", ".join(preset_names()),
            )
        (folder.path / FAILURES_FILE).unlink(missing_ok=True)
        if self.failures:
            folder.write_json(FAILURES_FILE, {"failures": self.failures})
            first = self.failures[0]
            message = (
                f"{len(self.failures)} rollouts failed; the first, of {first['problem_id']}: {first['reason']}. "
                f"All are in {folder.path / FAILURES_FILE}, and the same command tries them again."
            )
            if not folder.parts():
                raise UserError(message)
            log.warning("%s", message)
        if not folder.parts():
            raise UserError("The recipe asks for no rollouts. Raise probes.samples.")
