"""Reads the `RequestOutput` objects of `vllm.LLM.generate` and `.chat`, without importing vLLM."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import numpy as np
import polars as pl
import regex

from cot_analyzer.errors import UserError
from cot_analyzer.io.sources.rollout_rows import gold_of, rollout_frame, rollout_from_row, variant_cells
from cot_analyzer.io.tables.formats import read_rows
from cot_analyzer.io.tables.rows import Row
from cot_analyzer.records import DEFAULT_EFFORT
from cot_analyzer.terminal import several

# The last user turn in the templates of ChatML, harmony, Llama 3, DeepSeek, Gemma and Mistral.
_USER_TURN = regex.compile(
    r"(?r)<\|im_start\|>user\n|<\|start\|>user<\|message\|>|user<\|end_header_id\|>|<｜User｜>|<start_of_turn>user|\[INST\]"
)
_TURN_END = regex.compile(r"<\|(?:im_end|end|eot_id)\|>|<｜Assistant｜>|<end_of_turn>|\[/INST\]")


def from_vllm(
    outputs: Iterable[Any],
    model_id: str,
    problems: Sequence[str] | pl.DataFrame | None = None,
    *,
    reasoning_effort: str = DEFAULT_EFFORT,
) -> pl.DataFrame:
    """Rollout records, one per completion.

    `problems` says what each request asked: texts, or a frame with a row per request such as `perturb` gives.
    Without it, the last user turn of the prompt is the problem, and equal ones form a case.

    Columns: `model_id`, `reasoning_effort`, `problem_id`, `perturbation`, `variant`, `sample`, `role`, `problem`,
    `text`, `reasoning`, `finish_reason`, `gold`, `keeps_answer`, `group`, `starts_in_thinking`, `seed`, `seconds`,
    `tokens`, `logprobs`, `top_logprobs`, `forced_answers`, `replays`, `cot_format`, `logprobs_model`,
    `original_problem`.
    """
    requests = list(outputs) if isinstance(outputs, Iterable) else [outputs]
    given = problems if problems is None or isinstance(problems, pl.DataFrame) else pl.DataFrame({"problem": problems})
    rows = [Row("", {})] * len(requests) if given is None else list(read_rows(given, ()))
    if len(rows) != len(requests):
        counts = f"{several(len(requests), 'output')} and {several(len(rows), 'problem')}"
        raise UserError(f"There are {counts}. Give a problem per request.")
    rollouts = []
    for number, (request, row) in enumerate(zip(requests, rows, strict=True), 1):
        if not hasattr(request, "outputs") or not hasattr(request, "prompt"):
            raise UserError(f"Output {number} is a {type(request).__name__}, not a vLLM RequestOutput.")
        shared = variant_cells(row.cells) | {
            "model_id": model_id,
            "reasoning_effort": reasoning_effort,
            "problem_id": row.word("problem_id", "id"),
            "problem": row.text("problem", "question") or _last_question(request.prompt or ""),
            "gold": gold_of(row, "gold", "answer"),
            "starts_in_thinking": (request.prompt or "").rstrip().endswith("<think>"),
        }
        if not shared["problem"] and not shared["problem_id"]:
            raise UserError(f"Output {number} has no prompt text, since it was given as token ids. Pass `problems`.")
        rollouts += [rollout_from_row(Row(f"output {number}", shared | _cells(each))) for each in request.outputs]
    numbers = pl.int_range(pl.len()).over("problem_id", "perturbation", "variant")
    return rollout_frame(rollouts).with_columns(sample=numbers)


def _last_question(prompt: str) -> str:
    opening = _USER_TURN.search(prompt)
    return _TURN_END.split(prompt[opening.end() :], 1)[0].strip() if opening else prompt


def _cells(completion: Any) -> dict[str, Any]:
    cells = {"text": completion.text, "finish_reason": completion.finish_reason}
    if not completion.logprobs:
        return cells
    tokens, sampled, rows = zip(*_positions(completion), strict=True)
    # The sample comes on top of the k best unless it is one of them, so its rank shows whether to drop it.
    k = min(len(row) - (rank > len(row)) for row, rank in rows)
    top = np.array([sorted(row, reverse=True)[:k] for row, _ in rows], dtype=np.float64)
    return cells | {"tokens": tokens if any(tokens) else None, "logprobs": sampled, "top_logprobs": top if k else None}


def _positions(completion: Any) -> Iterator[tuple[str, float, tuple[list[float], int]]]:
    """Per position: the token, its logprob, and the candidates with its rank. vLLM's flat form gives the same."""
    for token_id, candidates in zip(completion.token_ids, completion.logprobs, strict=True):
        chosen = candidates[token_id]
        yield chosen.decoded_token or "", chosen.logprob, ([c.logprob for c in candidates.values()], chosen.rank or 1)
