"""A transformers model with its tokenizer: requests to rows, and rows to generations."""

import gc
from pickle import UnpicklingError
from typing import Any

import numpy as np

from cot_analyzer.engines.base import Failure, Generation, Request
from cot_analyzer.engines.decoding import Row
from cot_analyzer.engines.prompts import TAIL_TOKENS, call_stop_ids, first_line, load_tokenizer, prompt_ids, token_texts
from cot_analyzer.errors import UserError
from cot_analyzer.logprobs import clean_sampled, clean_top

UNKNOWN_CONTEXT = 4096


class LocalModel:
    def __init__(self, model: Any, tokenizer: Any) -> None:
        self.model, self.tokenizer = model, tokenizer
        self.context = int(getattr(model.config.get_text_config(), "max_position_embeddings", UNKNOWN_CONTEXT))
        stops = model.generation_config.eos_token_id
        self.stop_ids = {*(stops if isinstance(stops, list) else [stops]), tokenizer.eos_token_id} - {None}
        self.stop_ids |= set(call_stop_ids(tokenizer))

    @classmethod
    def load(cls, model_id: str, device_map: str = "auto", dtype: str = "", **options: Any) -> "LocalModel":
        """Without a `dtype`: the LLM's own on a GPU, and float32 on a CPU, which may be slow at any other."""
        import torch
        from transformers import AutoModelForCausalLM
        from transformers.utils.logging import disable_progress_bar

        disable_progress_bar()
        tokenizer = load_tokenizer(model_id, **options)
        placement = {"dtype": dtype or "float32"}
        if torch.cuda.is_available():
            placement = {"dtype": dtype or "auto", "device_map": device_map}
        try:
            model = AutoModelForCausalLM.from_pretrained(model_id, **placement, **options)
        except (OSError, ValueError, UnpicklingError) as error:
            raise UserError(f"Cannot load the LLM {model_id}: {first_line(error)}") from error
        return cls(model.eval(), tokenizer)

    def row(self, request: Request, spare: int = 0) -> Row | Failure:
        """`spare` tokens of the context are left free."""
        ids = prompt_ids(self.tokenizer, request, self.context - spare)
        if isinstance(ids, Failure):
            return ids
        cap = min(request.sampling.max_tokens, self.context - spare - len(ids))
        return Row(ids, request.sampling, request.seed, cap, deadline=request.deadline)

    def generation(self, row: Row) -> Generation:
        tokens = token_texts(self.tokenizer, row.ids)
        wanted = row.sampling.top_logprobs > 0
        return Generation(
            text="".join(tokens[:-1] if row.finish_reason == "stop" else tokens),
            finish_reason=row.finish_reason,
            tokens=tokens,
            logprobs=clean_sampled(np.array(row.logprobs)) if wanted else None,
            top_logprobs=clean_top(np.array(row.top)) if wanted else None,
            prompt_ids=tuple(row.prompt),
            token_ids=tuple(row.ids),
            prompt_tail=self.tokenizer.decode(row.prompt[-TAIL_TOKENS:]),
        )

    def free(self) -> None:
        import torch

        self.model = None
        gc.collect()
        torch.cuda.empty_cache()
