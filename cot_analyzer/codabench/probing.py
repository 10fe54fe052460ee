"""Samples a batch against the clock, and forces answers from the traces that do not finish."""

import gc
import sys
from collections import deque
from dataclasses import dataclass, replace
from statistics import median
from typing import NamedTuple

from cot_analyzer.codabench.budget import Clock
from cot_analyzer.dialects import closing_text
from cot_analyzer.engines.base import Failure
from cot_analyzer.engines.decoding import Row, decode
from cot_analyzer.engines.local_model import LocalModel
from cot_analyzer.recipe import Recipe
from cot_analyzer.records import Rollout
from cot_analyzer.sampling.forcing import FORCED_SAMPLING, forced_answer
from cot_analyzer.sampling.plan import Job

# Steps kept back for closing the thinking and writing the answer, with room for them to be slower than the last.
FORCING_STEPS = 48
# Speed is the median of recent steps, so that one stall, such as a warm-up, does not end every trace.
RECENT_STEPS = 9
MIN_MEASURED_STEPS = 3


class Probed(NamedTuple):
    """`shortfall` is the cap over the length, for a trace that the clock or an error stopped; otherwise 1."""

    rollout: Rollout
    shortfall: float


@dataclass(eq=False)
class _Probe:
    """`cut` is where the trace was stopped, and `answer_at` where its forced answer begins."""

    job: Job
    row: Row
    cap: int
    cut: int | None = None
    answer_at: int | None = None


class Prober:
    """An answer is forced by feeding the closing words into the running batch, a token a step.

    That needs no second pass over the trace and no cropping of the cache, which linear attention would not allow.
    What goes wrong without stopping the work is added to `troubles`.
    """

    def __init__(self, model: LocalModel, recipe: Recipe, clock: Clock, seed: int, troubles: list[str]) -> None:
        self._model, self._recipe, self._clock, self._seed = model, recipe, clock, seed
        self.batch_size = recipe.batch_size
        self._troubles = troubles

    def run(self, jobs: list[Job], deadline: float) -> list[Probed]:
        """Each rollout that got any text."""
        probes = [probe for job in jobs if (probe := self._prepare(job))]
        waiting = list(probes)
        while waiting and (now := self._clock()) < deadline:
            batch, later = waiting[: self.batch_size], waiting[self.batch_size :]
            turns = -(-len(waiting) // self.batch_size)
            try:
                self._decode(batch, now + (deadline - now) / turns)
                waiting = later
            except Exception as error:
                waiting = [probe for probe in batch if not probe.row.finish_reason] + later
                if not _is_out_of_memory(error) or len(batch) == 1:
                    self._troubles.append(f"decoding failed: {error!r}")
                    break
                self.batch_size = len(batch) // 2
                print(f"cot-analyzer: out of memory, going on with batches of {self.batch_size}", file=sys.stderr)
            _free_memory()
        return [self._rollout(probe) for probe in probes if probe.row.ids]

    def _prepare(self, job: Job) -> _Probe | None:
        row = self._model.row(job.request(self._recipe, self._seed), spare=FORCING_STEPS)
        if isinstance(row, Failure):
            self._troubles.append(row.reason)
            return None
        return _Probe(job, replace(row, max_tokens=row.max_tokens + FORCING_STEPS), cap=row.max_tokens)

    def _decode(self, batch: list[_Probe], deadline: float) -> None:
        recent: deque[float] = deque(maxlen=RECENT_STEPS)
        before, decoding = self._clock(), False
        rows = [probe.row for probe in batch]
        for sampled in decode(self._model.model, rows, self._model.stop_ids, self._recipe.cuda_graphs):
            now = self._clock()
            if decoding:
                recent.append(now - before)
            step = median(recent) if len(recent) >= MIN_MEASURED_STEPS else 0.0
            if now + step >= deadline:
                return
            before, decoding = now, sampled
            for probe in batch:
                due = len(probe.row.ids) >= probe.cap or now + FORCING_STEPS * step >= deadline
                if sampled and due and probe.cut is None and not probe.row.finish_reason:
                    self._close(probe)

    def _close(self, probe: _Probe) -> None:
        row, tokenizer = probe.row, self._model.tokenizer
        probe.cut = len(row.ids)
        if not self._recipe.probes.force_at_cap:
            row.finish_reason = "length"
            return
        so_far = self._model.generation(row)
        words = closing_text(so_far.prompt_tail + so_far.text) + self._recipe.prompt.answer_cue
        row.dictated = tokenizer.encode(words, add_special_tokens=False)
        probe.answer_at = probe.cut + len(row.dictated)
        row.sampling = replace(FORCED_SAMPLING, top_logprobs=row.sampling.top_logprobs)
        row.max_tokens = probe.answer_at + FORCED_SAMPLING.max_tokens

    def _rollout(self, probe: _Probe) -> Probed:
        row = probe.row
        finished = probe.cut is None and row.finish_reason == "stop"
        end = probe.cut or len(row.ids)
        trace = self._model.generation(row.part(0, end, "stop" if finished else "length"))
        rollout = probe.job.rollout(trace, row.seed, None)
        if probe.answer_at and len(row.ids) > probe.answer_at:
            answer = self._model.generation(row.part(probe.answer_at, len(row.ids), row.finish_reason or "length"))
            forced = forced_answer(end, answer, self._recipe.prompt.answer_cue)
            rollout = replace(rollout, forced_answers=(forced,))
        return Probed(rollout, 1.0 if finished else probe.cap / end)


def _is_out_of_memory(error: Exception) -> bool:
    words = str(error).lower()
    return "Memory" in type(error).__name__ or "out of memory" in words or "allocate memory" in words


def _free_memory() -> None:
    import torch

    if torch.cuda.is_available():
        gc.collect()
        torch.cuda.empty_cache()
