"""Forward passes of a transformers model that keep its cache, and never more than a piece's logits."""

import inspect
import os
from dataclasses import dataclass, field
from functools import cache
from typing import TYPE_CHECKING, Any

import numpy as np

from cot_analyzer.records import Floats

if TYPE_CHECKING:
    import torch

# A cache that is full grows by this many positions.
GROWTH_TOKENS = 128
# Logits of this many positions are held at once: 250 MB for a vocabulary of 250,000.
READ_TOKENS = 256
# The cache of a reading is kept for the next one if it holds no more tokens than this.
KEPT_TOKENS = 2048


class Forward:
    """Calls the model on the next tokens of one batch."""

    def __init__(self, model: Any) -> None:
        self.model, self.device = model, model.device
        self.cache: Any = None
        # Newer releases of transformers call the cache by another name.
        self._name = "cache" if "cache" in inspect.signature(model.forward).parameters else "past_key_values"

    def __call__(self, keep: int = 1, **inputs: Any) -> "torch.Tensor":
        """The logits of the last `keep` positions."""
        output = self.model(**inputs, **{self._name: self.cache}, use_cache=True, logits_to_keep=keep)
        if self.cache is None:
            _grow_in_place(getattr(output, self._name))
        self.cache = getattr(output, self._name)
        logits: torch.Tensor = output.logits[:, -keep:]
        return logits


@dataclass
class LastReading:
    """The cache of the trace that was read last."""

    ids: list[int] = field(default_factory=list)
    forward: Forward | None = None


def read_tokens(
    model: Any, ids: list[int], start: int, top_k: int, last: LastReading | None = None
) -> tuple[Floats, Floats]:
    """The logprob of each token from `start` on, given those before it, and the best `top_k` at its position.

    With `last`, what the prompts of successive traces begin with, such as worked examples, is read only once.
    """
    last = last or LastReading()
    known = len(os.path.commonprefix([last.ids, ids[: start - 1]]))  # noqa: RUF071
    forward, last.forward = last.forward, None
    if forward is None or not known:
        forward, known = Forward(model), 0
    else:
        for layer in forward.cache.layers:
            layer.keys, layer.values = layer.keys[..., :known, :], layer.values[..., :known, :]
    found = _read_from(forward, known, ids, start, top_k)
    # Other kinds of layer, such as a sliding window, cannot be wound back.
    layers = getattr(forward.cache, "layers", None)
    if layers and len(ids) <= KEPT_TOKENS and all(type(layer) is _growing_layer() for layer in layers):
        last.forward, last.ids = forward, ids
    return found


def _read_from(forward: Forward, known: int, ids: list[int], start: int, top_k: int) -> tuple[Floats, Floats]:
    """The cache holds the first `known` tokens."""
    import torch

    tokens = torch.tensor(ids, device=forward.device)
    logprobs, top = np.empty(len(ids) - start), np.empty((len(ids) - start, top_k))
    with torch.inference_mode():
        for at in range(known, len(ids) - 1, READ_TOKENS):
            end = min(at + READ_TOKENS, len(ids) - 1)
            # The logits of a position are those of the next token.
            first = max(at + 1, start)
            logits = forward(max(end + 1 - first, 1), input_ids=tokens[None, at:end])[0]
            if first <= end:
                piece, rows = logits.float().log_softmax(-1), slice(first - start, end + 1 - start)
                logprobs[rows] = piece.gather(1, tokens[first : end + 1, None].to(piece.device))[:, 0].cpu().numpy()
                top[rows] = piece.topk(top_k).values.cpu().numpy()
    return logprobs, top


def _grow_in_place(kept: Any) -> None:
    """transformers copies a layer's whole cache to add a token. Other kinds of layer are bounded, and stay."""
    from transformers.cache_utils import DynamicLayer

    for layer in getattr(kept, "layers", ()):
        if type(layer) is DynamicLayer:
            layer.__class__ = _growing_layer()


@cache
def _growing_layer() -> type:
    from transformers.cache_utils import DynamicLayer

    class GrowingLayer(DynamicLayer):  # type: ignore[misc]
        """`keys` and `values` are views of buffers that have room at their ends."""

        keys: "torch.Tensor"
        values: "torch.Tensor"
        buffers: "list[torch.Tensor] | None" = None

        def update(self, keys: "torch.Tensor", values: "torch.Tensor", *_: Any, **__: Any) -> Any:
            start = self.keys.shape[-2]
            end = start + keys.shape[-2]
            if self.buffers is None or end > self.buffers[0].shape[-2]:
                self.buffers = [with_room(old, end - start + GROWTH_TOKENS) for old in (self.keys, self.values)]
            for buffer, new in zip(self.buffers, (keys, values), strict=True):
                buffer[..., start:end, :] = new
            self.keys, self.values = (buffer[..., :end, :] for buffer in self.buffers)
            return self.keys, self.values

        def reorder_cache(self, rows: "torch.Tensor") -> None:
            super().reorder_cache(rows)
            self.buffers = None

    return GrowingLayer


def with_room(states: "torch.Tensor", positions: int) -> "torch.Tensor":
    """A copy of keys or values, with zeros for that many more positions."""
    import torch

    return torch.nn.functional.pad(states, (0, 0, 0, positions))
