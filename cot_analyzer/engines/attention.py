"""Attention for one new token per row, which never copies the cache.

With a padding mask, or with gpt-oss's sinks, transformers copies the keys and values once for each head that shares
them. Deep in a trace, that costs more than the rest of the step.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    import torch

# Those on which it is tested to give what their own attention does.
ARCHITECTURES = ("llama", "qwen2", "qwen3", "qwen3_5_text", "olmo3", "gpt_oss")
_NAME = "cot_analyzer_step"


def layer_types(config: Any) -> list[str]:
    return getattr(config, "layer_types", None) or ["full_attention"] * config.num_hidden_layers


def additive(visible: "torch.Tensor", dtype: "torch.dtype") -> "torch.Tensor":
    """A mask with a row per sequence, as attention adds it: 0 where it may look, and very negative elsewhere."""
    import torch

    return ((~visible).to(dtype) * torch.finfo(dtype).min)[:, None, None]


def as_argument(config: Any, masks: "dict[str, torch.Tensor]") -> Any:
    """Masks by layer type, as the model takes them. A layer without one sees its whole cache."""
    if config.model_type == "llama":
        return masks.get("full_attention")
    return dict.fromkeys(layer_types(config)) | masks


@contextmanager
def for_one_token(config: Any) -> Iterator[None]:
    """Chooses the attention kernels for a step. cuDNN's is left out, since it is planned anew for each length."""
    from torch.nn.attention import SDPBackend, sdpa_kernel

    usual = config._attn_implementation
    config._attn_implementation = _registered()
    try:
        with sdpa_kernel([SDPBackend.FLASH_ATTENTION, SDPBackend.EFFICIENT_ATTENTION, SDPBackend.MATH]):
            yield
    finally:
        config._attn_implementation = usual


@cache
def _registered() -> str:
    from transformers import AttentionInterface

    AttentionInterface.register(_NAME, _attend)
    return _NAME


def _attend(
    _: Any, query: Any, key: Any, value: Any, attention_mask: Any, scaling: float, s_aux: Any = None, **__: Any
) -> Any:
    """Attention for one new token a row.

    Query heads that share their keys are treated as positions of one head. `s_aux` has a sink's logit per head.
    """
    import torch

    rows, heads, _, size = query.shape
    packed = query.reshape(rows, key.shape[1], -1, size)
    if s_aux is None:
        output = torch.nn.functional.scaled_dot_product_attention(packed, key, value, attention_mask, scale=scaling)
    else:
        scores = packed @ key.transpose(2, 3) * scaling
        if attention_mask is not None:
            scores = scores + attention_mask
        sinks = s_aux.reshape(1, key.shape[1], -1, 1).expand(rows, -1, -1, -1)
        weights = torch.cat([scores, sinks.to(scores.dtype)], dim=-1).softmax(-1)
        output = weights[..., :-1] @ value
    return output.reshape(rows, 1, heads, -1), None
