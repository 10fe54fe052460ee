"""Decoding steps of a fixed shape, replayed as CUDA graphs.

Launching a step's kernels from Python takes longer than running them. A graph launches them all at once, but it
repeats the same kernels on the same memory. So decoding goes in stretches, each with a cache of a fixed size and a
graph of its own. Nothing is compiled: torch.compile would take much of the challenge's 160 s.
"""

import logging
from collections.abc import Callable
from functools import cache
from typing import TYPE_CHECKING, Any

from cot_analyzer.engines import attention
from cot_analyzer.engines.forward import Forward, with_room

if TYPE_CHECKING:
    import torch

log = logging.getLogger(__name__)

# A longer stretch attends over more empty positions, and a shorter one spends more on capturing.
STRETCH_TOKENS = 512
# Those whose steps are tested to be replayable. Experts are routed on the host, which rules out gpt-oss.
ARCHITECTURES = ("llama", "qwen2", "qwen3", "qwen3_5_text", "olmo3")

Step = Callable[[], None]


def obstacle(model: Any) -> str | None:
    """Why the model cannot be decoded in stretches, if it cannot."""
    config = model.config.get_text_config()
    if config.model_type not in ARCHITECTURES:
        return f"they are not made for the architecture {config.model_type}"
    if len({parameter.device for parameter in model.parameters()}) > 1:
        return "the LLM is spread over several devices"
    rope = getattr(config, "rope_parameters", None) or {}
    if rope.get("rope_type") in ("dynamic", "longrope"):
        return "the LLM's position embedding changes with the length"
    return None


class Stretch:
    """The next `steps` steps of a batch whose cache holds the positions of `mask`. Use it in inference mode."""

    def __init__(self, forward: Forward, mask: "torch.Tensor", steps: int) -> None:
        import torch

        self.steps = steps
        self.done = 0
        self._forward = forward
        self._start = mask.shape[1]
        self._config = forward.model.config.get_text_config()
        self._attended = torch.cat([mask, mask.new_ones(len(mask), steps)], dim=1).bool()
        self._first_positions = mask.sum(1, keepdim=True)
        # What a graph reads and writes must stay where it is.
        self._tokens = mask.new_zeros(len(mask), 1)
        self._step = mask.new_zeros(1)
        self._logprobs = mask.new_empty(len(mask), self._config.vocab_size, dtype=torch.float32)
        self._replay: Step | None = None
        self._layers = list(forward.cache.layers)
        self._widths: dict[str, int] = {}
        layer_types = attention.layer_types(self._config)
        for index, (layer_type, layer) in enumerate(zip(layer_types, self._layers, strict=True)):
            if layer_type != "linear_attention":  # Its state has a fixed size already, and is updated in place.
                fixed = _fixed_layer_class()(layer, self._step, steps)
                forward.cache.layers[index] = fixed
                self._widths[layer_type] = fixed.keys.shape[-2]

    def __call__(self, tokens: "torch.Tensor") -> "torch.Tensor":
        """The logprobs after one more token per row. The next call overwrites them."""
        self._tokens.copy_(tokens[:, None])
        if self._replay:
            self._replay()
        else:
            self._replay = run_and_capture(self._run, self._tokens.device)
        self._step += 1
        self.done += 1
        return self._logprobs

    def close(self) -> None:
        """Frees the graph, and gives the cache its own layers back."""
        self._replay = None
        for index, layer in enumerate(self._layers):
            fixed = self._forward.cache.layers[index]
            if fixed is not layer:
                fixed.restore(layer, self.done)
                self._forward.cache.layers[index] = layer

    def _run(self) -> None:
        """Takes one step. It reads no value on the host, since a replay would not read it again."""
        masks = {layer_type: self._mask(layer_type, width) for layer_type, width in self._widths.items()}
        with attention.for_one_token(self._config):
            logits = self._forward(
                input_ids=self._tokens,
                position_ids=self._first_positions + self._step,
                attention_mask=attention.as_argument(self._config, masks),
            )
        self._logprobs.copy_(logits[:, -1].float().log_softmax(-1))

    def _mask(self, layer_type: str, width: int) -> "torch.Tensor":
        """The mask for layers that hold the last `width` positions."""
        import torch

        end = self._start + self.steps
        now = self._start + self._step
        columns = torch.arange(end - width, end, device=now.device)
        visible = self._attended[:, end - width :] & (columns <= now)
        if layer_type == "sliding_attention":
            visible = visible & (columns > now - self._config.sliding_window)
        return attention.additive(visible, self._forward.model.dtype)


def run_and_capture(step: Step, device: "torch.device") -> Step:
    """Takes one step, and returns what takes the next. Without CUDA, or if capturing fails, that is `step` itself."""
    import torch

    if device.type != "cuda":
        step()
        return step
    with torch.cuda.device(device):
        usual, side = torch.cuda.current_stream(), _side_stream(device)
        # Libraries set themselves up for a stream on first use, which must not be captured.
        side.wait_stream(usual)
        with torch.cuda.stream(side):
            step()
        usual.wait_stream(side)
        graph = torch.cuda.CUDAGraph()
        try:
            # The outer block restores the stream even if the capture cannot be ended.
            with torch.cuda.stream(side), torch.cuda.graph(graph, stream=side, capture_error_mode="thread_local"):
                step()
        except torch.OutOfMemoryError:
            raise
        except RuntimeError as error:
            log.warning("Decoding without a CUDA graph, which could not be captured: %s", error)
            return step
    return graph.replay


@cache
def _side_stream(device: "torch.device") -> Any:
    import torch

    return torch.cuda.Stream(device)  # type: ignore[no-untyped-call]


@cache
def _fixed_layer_class() -> type:
    from transformers.cache_utils import DynamicLayer

    class FixedLayer(DynamicLayer):  # type: ignore[misc]
        """Takes over a layer's keys and values, and writes those of each step at the place that `step` gives."""

        def __init__(self, layer: Any, step: "torch.Tensor", steps: int) -> None:
            super().__init__()
            self.is_initialized = True
            self._step = step
            self._held = layer.keys.shape[-2]
            self.keys, self.values = with_room(layer.keys, steps), with_room(layer.values, steps)
            layer.keys = layer.values = layer.buffers = None

        def update(self, keys: "torch.Tensor", values: "torch.Tensor", *_: Any, **__: Any) -> Any:
            place = self._held + self._step
            return self.keys.index_copy_(2, place, keys), self.values.index_copy_(2, place, values)

        def restore(self, layer: Any, done: int) -> None:
            end = self._held + done
            start = max(end - layer.sliding_window + 1, 0) if layer.is_sliding else 0
            layer.keys, layer.values = self.keys[:, :, start:end], self.values[:, :, start:end]
            if layer.is_sliding:
                layer.cumulative_length += done
            del self.keys, self.values

    return FixedLayer
