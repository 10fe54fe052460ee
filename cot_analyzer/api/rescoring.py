"""`rescore`: adds logprobs to text-only traces, by a forward pass."""

import logging
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import replace
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory

import polars as pl

from cot_analyzer.api.progress import progress
from cot_analyzer.api.settings import reading_recipe
from cot_analyzer.engines.base import Failure, Request
from cot_analyzer.engines.choose import engine_name, start_engine
from cot_analyzer.engines.server_options import ServerOptions
from cot_analyzer.engines.transcripts import Transcript
from cot_analyzer.engines.vllm_engine import reading_options
from cot_analyzer.errors import UserError
from cot_analyzer.hashing import digest
from cot_analyzer.recipe import Recipe, Sampling
from cot_analyzer.records import Rollout
from cot_analyzer.sampling.loop import generate_all
from cot_analyzer.sampling.plan import template_kwargs
from cot_analyzer.storage.files import PathLike, Source, Sources, expand, protect_inputs
from cot_analyzer.storage.journal import Journal, open_journal
from cot_analyzer.storage.rollout_rows import rollout_frame
from cot_analyzer.storage.rollouts import open_rollouts
from cot_analyzer.storage.writing import check_output, write_batches
from cot_analyzer.traces.sections import split_sections

log = logging.getLogger(__name__)

MAX_LISTED = 8
BATCH_ROWS = 1000
BATCH_TOKENS = 200_000
_CHANGES_LOGPROBS = ("dtype", "kv_cache_dtype", "quantization", "revision", "tokenizer")


def rescore(
    rollouts: Sources,
    out: PathLike | None = None,
    *,
    llm: str | None = None,
    engine: str | None = None,
    servers: ServerOptions | None = None,
    recipe: PathLike | Recipe | None = None,
    manifest: Source | None = None,
) -> pl.DataFrame:
    """The rollouts in input order. Those without top logprobs gain them, and `logprobs_model` says from which LLM.

    That is `llm`, or else each row's own. It reads the trace as its reply to the problem, under the prompt of
    `recipe`: by default the problem alone, and for a folder from `rollout` that run's prompt. With `out`, the table
    is also written there, and a job that was killed resumes.
    """
    with rescoring(rollouts, out, llm, engine, servers, recipe, manifest) as batches:
        frames = list(batches)
        if out is not None:
            write_batches(frames, Path(out))
    return pl.concat(frames)


@contextmanager
def rescoring(
    sources: Sources,
    out: PathLike | None,
    llm: str | None,
    engine: str | None,
    servers: ServerOptions | None,
    recipe: PathLike | Recipe | None,
    manifest: Source | None,
) -> Iterator[Iterator[pl.DataFrame]]:
    """Does the work of `rescore`, and gives its table in pieces. The work is kept until the block has succeeded."""
    given = list(sources) if isinstance(sources, Iterator) else sources
    files = [item.source for item in expand(given)]
    if out is not None:
        check_output(Path(out))
        # Found in a folder or not, an input at that place holds rollouts.
        protect_inputs(Path(out), files)
    settings, servers = reading_recipe(recipe, files), servers or ServerOptions()
    name = engine_name(engine, servers)
    with (
        TemporaryDirectory() as scratch,
        open_journal(Path(out or Path(scratch) / "rollouts")) as journal,
        open_rollouts(given, manifest) as rollouts,
    ):
        job = _Job(rollouts, journal, llm, settings, name)
        job.run(servers)
        yield job.batches()
        job.report()


class _Job:
    """Holds a key per row, and never more traces than the engine has open."""

    def __init__(self, rollouts: Sequence[Rollout], journal: Journal, llm: str | None, recipe: Recipe, engine: str):
        self._rollouts, self._journal, self._llm, self._engine = rollouts, journal, llm, engine
        self._recipe_for = cache(recipe.for_llm)
        self._keys: dict[int, str] = {}
        self._to_read: dict[str, dict[str, int]] = {}
        """By LLM, the first row of each key that the journal lacks."""
        self._failures: dict[str, Failure] = {}
        self._left: dict[int, str] = {}
        self._counts: Counter[str] = Counter()
        for index, rollout in enumerate(rollouts):
            if rollout.top_logprobs is not None:
                self._counts["had"] += 1
            elif not (rollout.problem or "").strip():
                self._left[index] = "it has no `problem`, which the trace is conditioned on"
            elif not (rollout.text or rollout.reasoning):
                self._left[index] = "its text is empty"
            else:
                self._plan(index, rollout)

    def run(self, servers: ServerOptions) -> None:
        for reader, rows in self._to_read.items():
            recipe, keys = self._recipe_for(reader), list(rows)
            log.info("%s reads each trace as its reply to %s. --recipe sets the prompt.", reader, _described(recipe))
            recipe = replace(recipe, vllm=reading_options(recipe.vllm))
            requests = (self._request(self._rollouts[index]) for index in rows.values())
            with (
                closing(start_engine(self._engine, reader, recipe, servers, may_ask=False)) as engine,
                progress(f"Rescoring with {reader}", len(rows)) as advance,
            ):
                for number, result in generate_all(engine, requests):
                    if isinstance(result, Failure):
                        self._failures[keys[number]] = result
                    elif result.tokens and result.logprobs is not None and result.top_logprobs is not None:
                        self._journal.put(keys[number], result.tokens, result.logprobs, result.top_logprobs)
                    else:
                        self._failures[keys[number]] = Failure("the LLM gave no finite logprobs")
                    advance(1)
        passing = [failure.reason for failure in self._failures.values() if failure.passing]
        if passing and self._journal.is_empty():
            raise UserError(f"No trace could be rescored: {passing[0]}. Mend that, and run the same command again.")
        self._journal.needed_again = bool(passing)

    def batches(self) -> Iterator[pl.DataFrame]:
        batch: list[Rollout] = []
        tokens = 0
        for index, rollout in enumerate(self._rollouts):
            if len(batch) >= BATCH_ROWS or tokens >= BATCH_TOKENS:
                yield rollout_frame(batch)
                batch, tokens = [], 0
            batch.append(self._rescored(index, rollout))
            tokens += batch[-1].n_tokens or len(rollout.text) // 4
        yield rollout_frame(batch)

    def report(self) -> None:
        counts = self._counts
        resumed = f" ({counts['resumed']} of them in an earlier run)" if counts["resumed"] else ""
        log.info("%d rollouts got logprobs%s, and %d had theirs.", counts["rescored"], resumed, counts["had"])
        if counts["foreign"]:
            log.info("For %d of them, the logprobs are those of another LLM than the writer.", counts["foreign"])
        if self._left:
            lines = [
                f"row {index + 1} ({self._rollouts[index].key.problem_id}): {self._left[index]}"
                for index in sorted(self._left)[:MAX_LISTED]
            ]
            if len(self._left) > MAX_LISTED:
                lines.append("the others also have no `top_logprobs` in the output")
            if self._journal.needed_again:
                lines.append("the same command tries the failed ones again")
            log.warning("%d rollouts are kept without new logprobs:\n  %s", len(self._left), "\n  ".join(lines))

    def _plan(self, index: int, rollout: Rollout) -> None:
        reader, request = self._llm or rollout.key.model_id, self._request(rollout)
        options = [self._recipe_for(reader).vllm.get(name) for name in _CHANGES_LOGPROBS]
        if dtype := self._recipe_for(reader).dtype:
            options.append(dtype)
        self._keys[index] = key = digest(reader, self._engine, repr(options), repr(request), length=32)
        if key in self._journal:
            self._counts["resumed"] += 1
        else:
            self._to_read.setdefault(reader, {}).setdefault(key, index)

    def _request(self, rollout: Rollout) -> Request:
        recipe = self._recipe_for(self._llm or rollout.key.model_id)
        # Some servers return the reasoning apart and leave it in the text too. It is then read once.
        apart = split_sections(rollout.text, rollout.reasoning, False)[0] != rollout.text
        reasoning, stopped = rollout.reasoning if apart else None, rollout.finish_reason == "stop"
        return Request(
            messages=recipe.prompt.messages(rollout.problem or ""),
            sampling=Sampling(top_logprobs=recipe.sampling.top_logprobs or Sampling.top_logprobs),
            seed=0,
            template_kwargs=template_kwargs(recipe, rollout.key.reasoning_effort),
            transcript=Transcript(rollout.text, reasoning, rollout.starts_in_thinking, stopped),
        )

    def _rescored(self, index: int, rollout: Rollout) -> Rollout:
        if (key := self._keys.get(index)) is None:
            return rollout
        if key in self._failures:
            self._left[index] = self._failures[key].reason
            return rollout
        reader = self._llm or rollout.key.model_id
        self._counts.update(rescored=1, foreign=int(reader != rollout.key.model_id))
        tokens, logprobs, top = self._journal.get(key)
        return replace(rollout, tokens=tokens, logprobs=logprobs, top_logprobs=top, logprobs_model=reader)


def _described(recipe: Recipe) -> str:
    prompt = recipe.prompt
    parts = ["the recipe's system prompt"] if prompt.system else []
    parts += [f"{len(prompt.examples)} worked examples"] if prompt.examples else []
    return f"the problem, after {' and '.join(parts)}" if parts else "the problem alone, in its chat template"
