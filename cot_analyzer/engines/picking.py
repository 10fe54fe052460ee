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

    alike: dict[Sampling, list[int]] = {}
    for index, sampling in enumerate(samplings):
        if sampling and sampling.temperature:
            alike.setdefault(sampling, []).append(index)
    if [len(rows) for rows in alike.values()] == [len(samplings)]:
        return _sample(logprobs, next(iter(alike)), generators)
    chosen = logprobs.argmax(-1)
    for sampling, rows in alike.items():
        among = torch.tensor(rows, device=logprobs.device)
        chosen[among] = _sample(logprobs[among], sampling, [generators[row] for row in rows])
    return chosen


def _sample(logprobs: "torch.Tensor", sampling: Sampling, generators: "Sequence[torch.Generator]") -> "torch.Tensor":
    """Temperature, then min-p, top-k and top-p, in vLLM's order. Each row takes one number from its generator."""
    import torch

    weights, tokens = (logprobs / sampling.temperature).softmax(-1), None
    if sampling.min_p:
        weights = weights * (weights >= sampling.min_p * weights.amax(-1, keepdim=True))
    if sampling.top_k or sampling.top_p < 1:
        weights, tokens = weights.topk(min(sampling.top_k or weights.shape[-1], weights.shape[-1]))
        weights = weights * (weights.cumsum(-1) - weights < sampling.top_p * weights.sum(-1, keepdim=True))
    totals = weights.cumsum(-1, dtype=torch.float64)
    draws = torch.stack([torch.rand(1, generator=own, device=own.device, dtype=totals.dtype) for own in generators])
    index = torch.searchsorted(totals, draws.to(totals.device) * totals[:, -1:], right=True)
    index = index.clamp(max=totals.shape[-1] - 1)
    return (index if tokens is None else tokens.gather(1, index))[:, 0]
