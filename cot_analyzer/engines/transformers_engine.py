"""transformers in this process, for machines without vLLM."""

from collections.abc import Iterator
from itertools import islice

from cot_analyzer.engines.base import Failure, Request, Result
from cot_analyzer.engines.decoding import Row, decode
from cot_analyzer.engines.local_model import LocalModel


class TransformersEngine:
    def __init__(self, local: LocalModel, batch_size: int) -> None:
        self._local, self._batch_size = local, batch_size
        self.capacity = 2 * batch_size
        self._waiting: dict[int, Row] = {}
        self._running: dict[int, Row] = {}
        self._failed: dict[int, Result] = {}
        self._steps: Iterator[bool] = iter(())

    def submit(self, ticket: int, request: Request) -> None:
        row = self._local.row(request)
        if isinstance(row, Failure):
            self._failed[ticket] = row
        else:
            self._waiting[ticket] = row

    def collect(self) -> list[tuple[int, Result]]:
        if not self._running and self._waiting:
            self._running = {t: self._waiting.pop(t) for t in list(islice(self._waiting, self._batch_size))}
            self._steps = decode(self._local.model, list(self._running.values()), self._local.stop_ids)
        if self._running:
            try:
                next(self._steps)
            except (RuntimeError, MemoryError) as error:
                self._retry_in_halves(error)
        done, self._failed = self._failed, {}
        for ticket in [ticket for ticket, row in self._running.items() if row.finish_reason]:
            done[ticket] = self._local.generation(self._running.pop(ticket))
        return list(done.items())

    def cancel(self, ticket: int) -> None:
        self._waiting.pop(ticket, None)
        self._failed.pop(ticket, None)
        if row := self._running.pop(ticket, None):
            row.finish_reason = "abort"

    def describe(self) -> dict[str, str]:
        import torch
        import transformers

        versions = {"transformers": transformers.__version__, "torch": str(torch.__version__)}
        return versions | {"logprobs_mode": "raw_logprobs", "dtype": str(self._local.model.dtype)}

    def close(self) -> None:
        self._steps = iter(())
        self._local.free()

    def _retry_in_halves(self, error: BaseException) -> None:
        """Out of memory, or one bad row: smaller batches get past the first and single out the second."""
        batch, self._running = self._running, {}
        if len(batch) == 1:
            self._failed[next(iter(batch))] = Failure(str(error).strip().partition("\n")[0])
            return
        self._batch_size = max(1, len(batch) // 2)
        fresh = {t: Row(row.prompt, row.sampling, row.seed, row.max_tokens) for t, row in batch.items()}
        self._waiting = fresh | self._waiting
