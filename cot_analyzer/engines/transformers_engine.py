"""transformers in this process, for machines without vLLM."""

from collections.abc import Iterator
from itertools import islice
from typing import Any

import numpy as np

from cot_analyzer.engines.base import Failure, Generation, Request, Result
from cot_analyzer.engines.decoding import Row, decode
from cot_analyzer.engines.prompts import TAIL_TOKENS, load_tokenizer, prompt_ids, token_texts
from cot_analyzer.errors import UserError
from cot_analyzer.logprobs import clean_sampled, clean_top

UNKNOWN_CONTEXT = 4096


class TransformersEngine:
    def __init__(self, model: Any, tokenizer: Any, batch_size: int) -> None:
        self._model, self._tokenizer, self._batch_size = model, tokenizer, batch_size
        self.capacity = 2 * batch_size
        self._context = int(getattr(model.config.get_text_config(), "max_position_embeddings", UNKNOWN_CONTEXT))
        stops = model.generation_config.eos_token_id
        self._stop_ids = {*(stops if isinstance(stops, list) else [stops]), tokenizer.eos_token_id} - {None}
        self._waiting: dict[int, Row] = {}
        self._running: dict[int, Row] = {}
        self._failed: dict[int, Result] = {}
        self._steps: Iterator[None] = iter(())

    @classmethod
    def load(cls, model_id: str, batch_size: int, **options: Any) -> "TransformersEngine":
        import torch
        from transformers import AutoModelForCausalLM

        tokenizer = load_tokenizer(model_id, **options)
        placement = {"dtype": "auto", "device_map": "auto"} if torch.cuda.is_available() else {"dtype": "float32"}
        try:
            model = AutoModelForCausalLM.from_pretrained(model_id, **placement, **options)
        except (OSError, ValueError) as error:
            raise UserError(f"Cannot load the LLM {model_id}: {str(error).strip().splitlines()[0]}") from error
        return cls(model.eval(), tokenizer, batch_size)

    def submit(self, ticket: int, request: Request) -> None:
        ids = prompt_ids(self._tokenizer, request, self._context)
        if isinstance(ids, Failure):
            self._failed[ticket] = ids
        else:
            room = min(request.sampling.max_tokens, self._context - len(ids))
            self._waiting[ticket] = Row(ids, request.sampling, request.seed, room)

    def collect(self) -> list[tuple[int, Result]]:
        if not self._running and self._waiting:
            self._running = {t: self._waiting.pop(t) for t in list(islice(self._waiting, self._batch_size))}
            self._steps = decode(self._model, list(self._running.values()), self._stop_ids)
        if self._running:
            try:
                next(self._steps)
            except (RuntimeError, MemoryError) as error:
                self._retry_in_halves(error)
        done, self._failed = self._failed, {}
        for ticket in [ticket for ticket, row in self._running.items() if row.finish_reason]:
            done[ticket] = self._generation(self._running.pop(ticket))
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
        return versions | {"logprobs_mode": "raw_logprobs", "dtype": str(self._model.dtype)}

    def close(self) -> None:
        import gc

        import torch

        self._model, self._steps = None, iter(())
        gc.collect()
        torch.cuda.empty_cache()

    def _retry_in_halves(self, error: BaseException) -> None:
        """Out of memory, or one bad row: smaller batches get past the first and single out the second."""
        batch, self._running = self._running, {}
        if len(batch) == 1:
            self._failed[next(iter(batch))] = Failure(str(error).strip().partition("\n")[0])
            return
        self._batch_size = max(1, len(batch) // 2)
        fresh = {t: Row(row.prompt, row.sampling, row.seed, row.max_tokens) for t, row in batch.items()}
        self._waiting = fresh | self._waiting

    def _generation(self, row: Row) -> Generation:
        tokens = token_texts(self._tokenizer, row.ids)
        wanted = row.sampling.top_logprobs > 0
        return Generation(
            text="".join(tokens[:-1] if row.finish_reason == "stop" else tokens),
            finish_reason=row.finish_reason,
            tokens=tokens,
            logprobs=clean_sampled(np.array(row.logprobs)) if wanted else None,
            top_logprobs=clean_top(np.array(row.top)) if wanted else None,
            prompt_ids=tuple(row.prompt),
            token_ids=tuple(row.ids),
            prompt_tail=self._tokenizer.decode(row.prompt[-TAIL_TOKENS:]),
        )
