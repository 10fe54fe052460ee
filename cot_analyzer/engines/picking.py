"""Picks the next token of every row of a batch at once."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from cot_analyzer.recipe import Sampling

if TYPE_CHECKING:
    import torch


def pick(
    logprobs: "torch.Tensor", samplings: Sequence[Sampling | None], generators: "Sequence[torch.Generator]"
) -> "torch.Tensor":
    """A token per row: the likeliest where its sampling is greedy or None, which takes nothing from its generator."""
    import torch

    rows_by_sampling: dict[Sampling, list[int]] = {}
    for index, sampling in enumerate(samplings):
        if sampling and sampling.temperature:
            rows_by_sampling.setdefault(sampling, []).append(index)
    for sampling, rows in rows_by_sampling.items():
        if len(rows) == len(samplings):  # All rows sample alike, so none need be copied out.
            return _sample(logprobs, sampling, generators)
    chosen = logprobs.argmax(-1)
    for sampling, rows in rows_by_sampling.items():
        among = torch.tensor(rows, device=logprobs.device)
        chosen[among] = _sample(logprobs[among], sampling, [generators[row] for row in rows])
    return chosen


def _sample(logprobs: "torch.Tensor", sampling: Sampling, generators: "Sequence[torch.Generator]") -> "torch.Tensor":
    """Temperature, then min-p, top-k and top-p, in vLLM's order. Each row takes one number from its generator."""
    import torch

    weights = (logprobs / sampling.temperature).softmax(-1)
    tokens = None
    if sampling.min_p:
        weights = weights * (weights >= sampling.min_p * weights.amax(-1, keepdim=True))
    if sampling.top_k or sampling.top_p < 1:
        vocabulary_size = weights.shape[-1]
        weights, tokens = weights.topk(min(sampling.top_k or vocabulary_size, vocabulary_size))
        in_nucleus = weights.cumsum(-1) - weights < sampling.top_p * weights.sum(-1, keepdim=True)
        weights = weights * in_nucleus
    totals = weights.cumsum(-1, dtype=torch.float64)
    draws = torch.stack([torch.rand(1, generator=own, device=own.device, dtype=totals.dtype) for own in generators])
    index = torch.searchsorted(totals, draws.to(totals.device) * totals[:, -1:], right=True)
    index = index.clamp(max=totals.shape[-1] - 1)
    if tokens is None:
        return index[:, 0]
    return tokens.gather(1, index)[:, 0]
