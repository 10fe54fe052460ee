"""Forward passes of a transformers model that keep its cache, and never more than a piece's logits."""

import copy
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
        self.model = model
        self.device = model.device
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

    def fork(self) -> "Forward":
        """A copy that goes on from here, and leaves this one as it is. It must be done before this one is called again.

        Keys and values are shared, since the fork writes only beyond their end. Other state, as of linear attention,
        is small and is copied.
        """
        shared = {id(layer): copy.copy(layer) for layer in self.cache.layers if hasattr(layer, "buffers")}
        fork = copy.copy(self)
        fork.cache = copy.deepcopy(self.cache, shared)
        return fork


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
        forward = Forward(model)
        known = 0
    else:
        for layer in forward.cache.layers:
            layer.keys, layer.values = layer.keys[..., :known, :], layer.values[..., :known, :]
    found = _read_from(forward, known, ids, start, top_k)
    if len(ids) <= KEPT_TOKENS and _can_rewind(forward.cache):
        last.forward = forward
        last.ids = ids
    return found


def _can_rewind(kv_cache: Any) -> bool:
    """Whether the cache can be cut back to an earlier position. A sliding window or a recurrent state cannot."""
    layers = getattr(kv_cache, "layers", None)
    if not layers:
        return False
    return all(hasattr(layer, "buffers") and not layer.is_sliding for layer in layers)


def _read_from(forward: Forward, known: int, ids: list[int], start: int, top_k: int) -> tuple[Floats, Floats]:
    """As `read_tokens`, where the cache holds the first `known` tokens."""
    import torch

    tokens = torch.tensor(ids, device=forward.device)
    logprobs = np.empty(len(ids) - start)
    top = np.empty((len(ids) - start, top_k))
    with torch.inference_mode():
        for at in range(known, len(ids) - 1, READ_TOKENS):
            end = min(at + READ_TOKENS, len(ids) - 1)
            # The logits of a position are those of the next token.
            first = max(at + 1, start)
            logits = forward(max(end + 1 - first, 1), input_ids=tokens[None, at:end])[0]
            if first <= end:
                piece = logits.float().log_softmax(-1)
                targets = tokens[first : end + 1, None].to(piece.device)
                rows = slice(first - start, end + 1 - start)
                logprobs[rows] = piece.gather(1, targets)[:, 0].cpu().numpy()
                top[rows] = piece.topk(top_k).values.cpu().numpy()
    return logprobs, top


def _grow_in_place(kv_cache: Any) -> None:
    """Gives the cache layers that grow without copying.

    transformers copies a layer's whole cache, or its whole window, to add a token.
    """
    from transformers.cache_utils import DynamicLayer, DynamicSlidingWindowLayer

    for layer in getattr(kv_cache, "layers", ()):
        layer_class: type = type(layer)
        if layer_class in (DynamicLayer, DynamicSlidingWindowLayer):
            layer.__class__ = _growing(layer_class)


@cache
def _growing(base: type) -> type:
    class GrowingLayer(base):  # type: ignore[misc]
        """A cache layer with spare room.

        `keys` and `values` are views, from `start` on, of buffers that have room at their ends.
        """

        keys: "torch.Tensor"
        values: "torch.Tensor"
        buffers: "list[torch.Tensor] | None" = None
        start = 0

        def update(self, keys: "torch.Tensor", values: "torch.Tensor", *_: Any, **__: Any) -> Any:
            held, added = self.keys.shape[-2], keys.shape[-2]
            if self.buffers is None or self.start + held + added > self.buffers[0].shape[-2]:
                self.buffers = [with_room(old, added + GROWTH_TOKENS) for old in (self.keys, self.values)]
                self.start = 0
            end = self.start + held + added
            for buffer, new in zip(self.buffers, (keys, values), strict=True):
                buffer[..., end - added : end, :] = new
            visible = tuple(buffer[..., self.start : end, :] for buffer in self.buffers)
            self.keys, self.values = visible
            if self.is_sliding:
                self.cumulative_length += added
                self.start = max(self.start, end - self.sliding_window + 1)
                self.keys, self.values = (buffer[..., self.start : end, :] for buffer in self.buffers)
            return visible

        def reorder_cache(self, rows: "torch.Tensor") -> None:
            super().reorder_cache(rows)
            self.buffers = None

    return GrowingLayer


def with_room(states: "torch.Tensor", positions: int) -> "torch.Tensor":
    """A copy of keys or values, with zeros for that many more positions."""
    import torch

    return torch.nn.functional.pad(states, (0, 0, 0, positions))
