"""vLLM in this process."""

import gc
from typing import Any

import numpy as np

from cot_analyzer.engines.base import Failure, Generation, Request, Result
from cot_analyzer.engines.prompts import TAIL_TOKENS, Reading, load_tokenizer, prompt_ids, reading_ids, token_texts
from cot_analyzer.engines.redaction import Redactor, secrets_in
from cot_analyzer.errors import UserError
from cot_analyzer.logprobs import clean_sampled, clean_top

# Seeded sampling crashes on a CPU with chunked prefill.
_CPU_OPTIONS = {"dtype": "float32", "enforce_eager": True, "enable_chunked_prefill": False}
READ_STEP_TOKENS = 1024


def reading_options(options: dict[str, Any]) -> dict[str, Any]:
    """For an engine that only scores transcripts, which never use the prefix cache.

    vLLM holds the logits of all the tokens of a step, and leaves them out when it plans its memory.
    """
    ours: dict[str, Any] = {"enable_prefix_caching": False}
    if options.get("enable_chunked_prefill", True):
        ours |= {"enable_chunked_prefill": True, "max_num_batched_tokens": READ_STEP_TOKENS, "max_num_seqs": 128}
    return ours | options | {"logprobs_mode": "raw_logprobs"}


class VllmEngine:
    def __init__(self, model_id: str, options: dict[str, Any], may_ask: bool = True) -> None:
        try:
            import vllm
            from vllm.platforms import current_platform
        except ImportError as error:
            raise UserError(
                'vLLM is not installed. Run `make setup-gpu` (or `pip install ".[vllm]"`), '
                "or use --engine transformers."
            ) from error
        self._vllm = vllm
        self._tokenizer = load_tokenizer(
            options.get("tokenizer", model_id),
            revision=options.get("revision"),
            token=options.get("hf_token"),
            trust_remote_code=options.get("trust_remote_code", None if may_ask else False),
        )
        defaults = {"enable_prefix_caching": True} | (_CPU_OPTIONS if current_platform.is_cpu() else {})
        try:
            self._engine = vllm.LLM(model_id, **(defaults | options)).llm_engine
        except (TypeError, ValueError, RuntimeError, OSError) as error:
            cause = Redactor(secrets_in(options))(str(error))
            raise UserError(f"vLLM cannot start {model_id}: {cause} Check the recipe's [vllm] table.") from None
        self.capacity = 2 * int(self._engine.vllm_config.scheduler_config.max_num_seqs)
        self._context = int(self._engine.model_config.max_model_len)
        self._refused: dict[int, Result] = {}
        self._readings: dict[int, Reading] = {}

    def submit(self, ticket: int, request: Request) -> None:
        sampling = request.sampling
        # vLLM generates at least one token, even after a transcript, and needs room for it.
        given = (
            reading_ids(self._tokenizer, request, self._context - 1)
            if request.transcript
            else prompt_ids(self._tokenizer, request, self._context)
        )
        if isinstance(given, Failure):
            self._refused[ticket] = given
            return
        if isinstance(given, Reading):
            ids, settings = given.ids, {"temperature": 0.0, "max_tokens": 1, "prompt_logprobs": sampling.top_logprobs}
        else:
            ids, settings = given, _sampling_settings(request, self._context - len(given))
        try:
            final_only = self._vllm.sampling_params.RequestOutputKind.FINAL_ONLY
            parameters = self._vllm.SamplingParams(
                **settings, flat_logprobs=True, detokenize=False, output_kind=final_only
            )
            self._engine.add_request(str(ticket), {"prompt_token_ids": ids}, parameters)
        except Exception as error:  # vLLM's validation errors share no base class with ValueError.
            self._refused[ticket] = Failure(str(error))
        else:
            if isinstance(given, Reading):
                self._readings[ticket] = given

    def collect(self) -> list[tuple[int, Result]]:
        done, self._refused = self._refused, {}
        if self._engine.has_unfinished_requests():
            done |= {int(out.request_id): self._generation(out) for out in self._engine.step() if out.finished}
        return list(done.items())

    def cancel(self, ticket: int) -> None:
        self._readings.pop(ticket, None)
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
        ids, reading = list(completion.token_ids), self._readings.pop(int(output.request_id), None)
        if completion.finish_reason not in ("stop", "length"):
            return Failure(f"vLLM ended the request with {completion.finish_reason}")
        if reading:
            # The first token of a prompt has no entries.
            table = np.asarray(output.prompt_logprobs.logprobs, dtype=np.float64).reshape(len(reading.ids) - 1, -1)
            return reading.generation(self._tokenizer, table[reading.start - 1 :, 0], table[reading.start - 1 :, 1:])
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


def _sampling_settings(request: Request, room: int) -> dict[str, Any]:
    sampling = request.sampling
    return {
        "temperature": sampling.temperature,
        "top_p": sampling.top_p,
        "top_k": sampling.top_k,
        "min_p": sampling.min_p,
        "max_tokens": min(sampling.max_tokens, room),
        "seed": request.seed,
        "logprobs": sampling.top_logprobs or None,
    }
