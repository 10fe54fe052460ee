"""Gives a model torch's own RMS norm, which is one kernel on a GPU where that of transformers is eight."""

from functools import partial
from typing import Any

# By class: what it adds to its weight.
_NORMS = {
    "LlamaRMSNorm": 0,
    "Qwen2RMSNorm": 0,
    "Qwen3RMSNorm": 0,
    "Qwen3_5RMSNorm": 1,
    "Olmo3RMSNorm": 0,
    "GptOssRMSNorm": 0,
}


def fuse_norms(model: Any) -> None:
    """Makes each RMS norm one operator, in a model that is on its device already.

    A norm stays as it is if accelerate has wrapped it, or if its weight has another dtype than the model.
    """
    from torch.nn.functional import rms_norm

    for module in model.modules():
        offset = _NORMS.get(type(module).__name__)
        if offset is None or "forward" in vars(module) or module.weight.dtype != model.dtype:
            continue
        if offset:
            # In 16 bits, the sum would round off most of a small weight.
            module.forward = partial(_in_float32, weight=module.weight.detach().float() + offset, eps=module.eps)
        else:
            weight = module.weight
            module.forward = partial(
                rms_norm, normalized_shape=weight.shape, weight=weight, eps=module.variance_epsilon
            )


def _in_float32(states: Any, weight: Any, eps: float) -> Any:
    from torch.nn.functional import rms_norm

    return rms_norm(states.float(), weight.shape, weight, eps).to(states.dtype)
