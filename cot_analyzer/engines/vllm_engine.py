"""vLLM in this process."""

import gc
from typing import Any

import numpy as np

from cot_analyzer.engines.base import Failure, Generation, Request, Result
from cot_analyzer.engines.prompts import TAIL_TOKENS, load_tokenizer, prompt_ids, token_texts
from cot_analyzer.errors import UserError
from cot_analyzer.logprobs import clean_sampled, clean_top

# Seeded sampling crashes on a CPU with chunked prefill.
_CPU_OPTIONS = {"dtype": "float32", "enforce_eager": True, "enable_chunked_prefill": False}


class VllmEngine:
    def __init__(self, model_id: str, options: dict[str, Any]) -> None:
        try:
            import vllm
            from vllm.platforms import current_platform
        except ImportError as error:
            raise UserError(
                'vLLM is not installed. Run `make setup-gpu` (or `pip install ".[vllm]"`), '
                "or use --engine transformers."
            ) from error
        self._vllm = vllm
        self._tokenizer = load_tokenizer(options.get("tokenizer", model_id), revision=options.get("revision"))
        defaults = {"enable_prefix_caching": True} | (_CPU_OPTIONS if current_platform.is_cpu() else {})
        try:
            self._engine = vllm.LLM(model_id, **(defaults | options)).llm_engine
        except (TypeError, ValueError, RuntimeError) as error:
            raise UserError(f"vLLM cannot start {model_id}: {error} Check the recipe's [vllm] table.") from error
        self.capacity = 2 * int(self._engine.vllm_config.scheduler_config.max_num_seqs)
        self._context = int(self._engine.model_config.max_model_len)
        self._refused: dict[int, Result] = {}

    def submit(self, ticket: int, request: Request) -> None:
        ids = prompt_ids(self._tokenizer, request, self._context)
        if isinstance(ids, Failure):
            self._refused[ticket] = ids
            return
        sampling = request.sampling
        try:
            parameters = self._vllm.SamplingParams(
                temperature=sampling.temperature,
                top_p=sampling.top_p,
                top_k=sampling.top_k,
                min_p=sampling.min_p,
                max_tokens=min(sampling.max_tokens, self._context - len(ids)),
                seed=request.seed,
                logprobs=sampling.top_logprobs or None,
                flat_logprobs=True,
                detokenize=False,
                output_kind=self._vllm.sampling_params.RequestOutputKind.FINAL_ONLY,
            )
            self._engine.add_request(str(ticket), {"prompt_token_ids": ids}, parameters)
        except Exception as error:  # vLLM's validation errors share no base class with ValueError.
            self._refused[ticket] = Failure(str(error))

    def collect(self) -> list[tuple[int, Result]]:
        done, self._refused = self._refused, {}
        if self._engine.has_unfinished_requests():
            done |= {int(out.request_id): self._generation(out) for out in self._engine.step() if out.finished}
        return list(done.items())

    def cancel(self, ticket: int) -> None:
        if self._refused.pop(ticket, None) is None:
            self._engine.abort_request([str(ticket)])

    def describe(self) -> dict[str, str]:
        config = self._engine.model_config
        return {
            "vllm": self._vllm.__version__,
            "logprobs_mode": config.logprobs_mode,
            "dtype": str(config.dtype),
        }

    def close(self) -> None:
        self._engine.engine_core.shutdown()
        del self._engine
        gc.collect()

    def _generation(self, output: Any) -> Result:
        completion = output.outputs[0]
        ids = list(completion.token_ids)
        if completion.finish_reason not in ("stop", "length"):
            return Failure(f"vLLM ended the request with {completion.finish_reason}")
        tokens = token_texts(self._tokenizer, ids)
        sampled = top = None
        if completion.logprobs:
            # Each position is the sampled token, then the top k, among which it usually appears again.
            table = np.asarray(completion.logprobs.logprobs, dtype=np.float64).reshape(len(ids), -1)
            sampled, top = clean_sampled(table[:, 0]), clean_top(table[:, 1:])
        return Generation(
            text="".join(tokens[:-1] if completion.finish_reason == "stop" else tokens),
            finish_reason=completion.finish_reason,
            tokens=tokens,
            logprobs=sampled,
            top_logprobs=top,
            prompt_ids=tuple(output.prompt_token_ids),
            token_ids=tuple(ids),
            prompt_tail=self._tokenizer.decode(output.prompt_token_ids[-TAIL_TOKENS:]),
        )
