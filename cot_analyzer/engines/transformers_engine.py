"""transformers in this process, for machines without vLLM."""

import math
from collections import deque
from collections.abc import Iterator
from itertools import islice

from cot_analyzer.engines.base import RAW_LOGPROBS, Failure, Request, Result
from cot_analyzer.engines.decoding import BatchRow, decode
from cot_analyzer.engines.forward import LastReading, read_tokens
from cot_analyzer.engines.local_model import LocalModel
from cot_analyzer.engines.prompts import first_line, reading_ids

# After running out of memory, batches stay small until this many have succeeded. Then their size doubles.
BATCHES_BEFORE_GROWING = 4
OUT_OF_TIME = Failure("out of time")


class TransformersEngine:
    can_read = True

    def __init__(self, local: LocalModel, batch_size: int, cuda_graphs: bool = False) -> None:
        self._local = local
        self._max_batch_size = batch_size
        self._cuda_graphs = cuda_graphs
        self.capacity = 2 * batch_size
        self.context = local.context
        self.tokens = 0
        self._batch_size = batch_size
        self._batches_at_this_size = 0
        self._retries: deque[dict[int, BatchRow]] = deque()
        self._waiting: dict[int, BatchRow] = {}
        self._running: dict[int, BatchRow] = {}
        self._unread: dict[int, Request] = {}
        self._last_reading = LastReading()
        self._ended: dict[int, Result] = {}
        self._steps: Iterator[bool] = iter(())
        self.is_cut_off = False

    def submit(self, ticket: int, request: Request) -> None:
        if request.transcript:
            self._unread[ticket] = request
            return
        row = OUT_OF_TIME if self.is_cut_off else self._local.row(request)
        if isinstance(row, Failure):
            self._ended[ticket] = row
        else:
            self._waiting[ticket] = row

    def collect(self) -> list[tuple[int, Result]]:
        if self._unread:
            ticket = next(iter(self._unread))
            return [(ticket, self._read(self._unread.pop(ticket)))]
        if not self._running:
            self._start_batch()
        if self._running:
            try:
                added_token = next(self._steps)
                if added_token:
                    self.tokens += len(self._running)
            except (RuntimeError, MemoryError, IndexError) as error:
                self._retry_in_halves(error)
        done, self._ended = self._ended, {}
        finished = [ticket for ticket, row in self._running.items() if row.finish_reason]
        for ticket in finished:
            done[ticket] = self._local.generation(self._running.pop(ticket))
        return list(done.items())

    def cancel(self, ticket: int) -> None:
        for batch in (self._waiting, *self._retries):
            batch.pop(ticket, None)
        self._unread.pop(ticket, None)
        self._ended.pop(ticket, None)
        row = self._running.pop(ticket, None)
        if row:
            row.finish_reason = "abort"

    def cut_off(self) -> None:
        """Running generations end after their next token. Those that wait end as they are, and no other begins."""
        self.is_cut_off = True
        for row in self._running.values():
            row.deadline = -math.inf
        for batch in (self._waiting, *self._retries):
            for ticket, row in batch.items():
                row.finish_reason = "length"
                self._ended[ticket] = self._local.generation(row) if row.ids else OUT_OF_TIME
        self._waiting.clear()
        self._retries.clear()

    def describe(self) -> dict[str, str]:
        import torch
        import transformers

        versions = {"transformers": transformers.__version__, "torch": str(torch.__version__)}
        return versions | {"logprobs_mode": RAW_LOGPROBS, "dtype": str(self._local.model.dtype)}

    def close(self) -> None:
        self._steps = iter(())
        self._last_reading = LastReading()
        self._local.free()

    def _read(self, request: Request) -> Result:
        local = self._local
        reading = reading_ids(local.tokenizer, request, local.context)
        if isinstance(reading, Failure):
            return reading
        top_k = request.sampling.top_logprobs
        try:
            logprobs, top = read_tokens(local.model, reading.ids, reading.start, top_k, self._last_reading)
        except (RuntimeError, MemoryError) as error:
            return Failure(first_line(error), retryable=True)
        return reading.generation(local.tokenizer, logprobs, top)

    def _start_batch(self) -> None:
        if self._retries:
            self._running = self._retries.popleft()
        elif self._waiting:
            if self._batches_at_this_size >= BATCHES_BEFORE_GROWING:
                self._batch_size = min(2 * self._batch_size, self._max_batch_size)
                self._batches_at_this_size = 0
            self._batches_at_this_size += 1
            tickets = list(islice(self._waiting, self._batch_size))
            self._running = {ticket: self._waiting.pop(ticket) for ticket in tickets}
        self._steps = decode(self._local.model, list(self._running.values()), self._local.stop_ids, self._cuda_graphs)

    def _retry_in_halves(self, error: BaseException) -> None:
        """Splits a batch that failed. Each row goes on from the tokens that it has.

        Smaller batches get past a lack of memory. A row that fails alone was the cause, so the full size is restored.
        """
        batch = [(ticket, row) for ticket, row in self._running.items() if not row.finish_reason]
        self._running = {ticket: row for ticket, row in self._running.items() if row.finish_reason}
        if len(batch) == 1:
            ticket, _ = batch[0]
            self._ended[ticket] = Failure(first_line(error))
            self._batch_size = self._max_batch_size
        elif batch:
            half = len(batch) // 2
            self._batch_size = half
            self._batches_at_this_size = 0
            self._retries.extendleft([dict(batch[half:]), dict(batch[:half])])
