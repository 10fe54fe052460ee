"""A batched decoding loop for transformers that keeps the top k logprobs and drops the logits."""

import inspect
import os
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any

from cot_analyzer.recipe import Sampling

if TYPE_CHECKING:
    import torch

MIN_SHARED_TOKENS = 16
# Prompts are read in pieces, which bounds the memory of attention and the time between two turns.
PREFILL_TOKENS = 512


@dataclass
class Row:
    """One sequence of a batch, and what it has generated so far. `dictated` tokens come next, in place of samples."""

    prompt: list[int]
    sampling: Sampling
    seed: int
    max_tokens: int
    ids: list[int] = field(default_factory=list)
    logprobs: list[float] = field(default_factory=list)
    top: list[list[float]] = field(default_factory=list)
    finish_reason: str | None = None
    dictated: list[int] = field(default_factory=list)

    def part(self, start: int, end: int, finish_reason: str) -> "Row":
        ids, logprobs, top = self.ids[start:end], self.logprobs[start:end], self.top[start:end]
        return replace(self, ids=ids, logprobs=logprobs, top=top, finish_reason=finish_reason)


def decode(model: Any, rows: list[Row], stop_ids: set[int]) -> Iterator[bool]:
    """Yields True after adding a token to each row, and False while it reads the prompts.

    A row leaves the batch once it has a finish reason, and one that has tokens already goes on from them. Each
    row draws from its own generator, so its text does not depend on what it is batched with.
    """
    import torch

    generators = [torch.Generator(model.device).manual_seed(row.seed + len(row.ids)) for row in rows]
    given = [row.prompt + row.ids for row in rows]
    cache, shared = _shared_prefix(model, given)
    width = max(map(len, given))
    padded = [[0] * (width - len(ids)) + ids[shared:] for ids in given]
    attended = [[1] * shared + [0] * (width - len(ids)) + [1] * (len(ids) - shared) for ids in given]
    inputs, mask = torch.tensor(padded, device=model.device), torch.tensor(attended, device=model.device)
    # Linear attention heeds the mask on its first pass only, so that pass must hold all the padding.
    size = max(PREFILL_TOKENS, width - min(map(len, given)) + 1)
    while True:
        piece, inputs, size = inputs[:, :size], inputs[:, size:], PREFILL_TOKENS
        seen = mask[:, : mask.shape[1] - inputs.shape[1]]
        with torch.inference_mode():
            positions = (seen.cumsum(1) - 1).clamp(min=0)[:, -piece.shape[1] :]
            logits, cache = _forward(model, cache, input_ids=piece, attention_mask=seen, position_ids=positions)
            if not inputs.shape[1]:
                chosen = _extend(rows, logits.float().log_softmax(-1), generators, stop_ids)
        yield not inputs.shape[1]
        if inputs.shape[1]:
            continue
        going = [index for index, row in enumerate(rows) if row.finish_reason is None]
        if not going:
            return
        with torch.inference_mode():
            if len(going) < len(rows):
                keep = torch.tensor(going, device=model.device)
                cache.reorder_cache(keep)
                chosen, mask = chosen[keep], mask[keep]
                rows, generators = [rows[i] for i in going], [generators[i] for i in going]
            inputs, mask = chosen[:, None], torch.cat([mask, mask.new_ones(len(rows), 1)], dim=1)


def _forward(model: Any, cache: Any, **inputs: "torch.Tensor") -> "tuple[torch.Tensor, Any]":
    """The last position's logits, and the cache, which newer releases of transformers call by another name."""
    name = "cache" if "cache" in inspect.signature(model.forward).parameters else "past_key_values"
    output = model(**inputs, **{name: cache}, use_cache=True, logits_to_keep=1)
    return output.logits[:, -1], getattr(output, name)


def _shared_prefix(model: Any, rows: list[list[int]]) -> tuple[Any, int]:
    """A cache of the tokens that all prompts start with, computed once, and their number.

    Padding then sits between them and the rest, which only plain attention can ignore.
    """
    import torch

    config = model.config.get_text_config()
    kinds = getattr(config, "layer_types", None)
    plain = set(kinds) == {"full_attention"} if kinds else not getattr(config, "sliding_window", None)
    shared = len(os.path.commonprefix([ids[:-1][:PREFILL_TOKENS] for ids in rows]))  # noqa: RUF071
    if not plain or len(rows) == 1 or shared < MIN_SHARED_TOKENS:
        return None, 0
    with torch.inference_mode():
        prefix = torch.tensor([rows[0][:shared]], device=model.device)
        _, cache = _forward(model, None, input_ids=prefix)
        cache.reorder_cache(prefix.new_zeros(len(rows)))
    return cache, shared


def _extend(
    rows: list[Row], logprobs: "torch.Tensor", generators: "list[torch.Generator]", stop_ids: set[int]
) -> "torch.Tensor":
    import torch

    free = [not row.dictated for row in rows]
    chosen = torch.stack(
        [
            _sample(own, row.sampling, generator) if is_free else torch.tensor(row.dictated.pop(0), device=own.device)
            for row, own, generator, is_free in zip(rows, logprobs, generators, free, strict=True)
        ]
    )
    sampled = logprobs.gather(1, chosen[:, None])[:, 0].tolist()
    top = logprobs.topk(max(row.sampling.top_logprobs for row in rows)).values.tolist()
    for row, token, logprob, best, is_free in zip(rows, chosen.tolist(), sampled, top, free, strict=True):
        row.ids.append(token)
        row.logprobs.append(logprob)
        row.top.append(best[: row.sampling.top_logprobs])
        if is_free and token in stop_ids:
            row.finish_reason = "stop"
        elif len(row.ids) >= row.max_tokens:
            row.finish_reason = "length"
    return chosen


def _sample(logprobs: "torch.Tensor", sampling: Sampling, generator: "torch.Generator") -> "torch.Tensor":
    """Temperature, then min-p, top-k and top-p, in vLLM's order."""
    import torch

    if sampling.temperature == 0:
        return logprobs.argmax()
    weights, tokens = (logprobs / sampling.temperature).softmax(-1), None
    if sampling.min_p:
        weights = weights * (weights >= sampling.min_p * weights.max())
    if sampling.top_k or sampling.top_p < 1:
        weights, tokens = weights.topk(min(sampling.top_k or len(weights), len(weights)))
        weights = weights * (weights.cumsum(0) - weights < sampling.top_p * weights.sum())
    totals = weights.double().cumsum(0)
    draw = torch.rand((), generator=generator, device=totals.device, dtype=totals.dtype) * totals[-1]
    index = torch.searchsorted(totals, draw, right=True).clamp(max=len(totals) - 1)
    return index if tokens is None else tokens.take(index)
