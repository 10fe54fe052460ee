"""A batched decoding loop for transformers that keeps the top k logprobs and drops the logits."""

import copy
import logging
import math
import os
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from cot_analyzer.engines import attention, graphs
from cot_analyzer.engines.forward import Forward
from cot_analyzer.engines.picking import pick
from cot_analyzer.recipe import Sampling

if TYPE_CHECKING:
    import torch

log = logging.getLogger(__name__)

MIN_SHARED_TOKENS = 16
# Prompts are read in pieces, which bounds the memory of attention and the time between two turns.
PREFILL_TOKENS = 512


@dataclass
class BatchRow:
    """One sequence of a batch, and what it has generated so far. `forced_ids` tokens come next, in place of samples.

    After each token, `make_branch` may give a row that goes on from there without changing this one, as a forced answer
    does. Those end up in `branches`, by position. With its `generator`, a row samples alike after a failed batch.
    """

    prompt: list[int]
    sampling: Sampling
    seed: int
    max_tokens: int
    ids: list[int] = field(default_factory=list)
    logprobs: list[float] = field(default_factory=list)
    top: list[list[float]] = field(default_factory=list)
    finish_reason: str | None = None
    forced_ids: list[int] = field(default_factory=list)
    deadline: float = math.inf
    make_branch: "Callable[[BatchRow], BatchRow | None] | None" = None
    branches: "dict[int, BatchRow]" = field(default_factory=dict)
    generator: "torch.Generator | None" = None


def decode(model: Any, rows: list[BatchRow], stop_ids: set[int], cuda_graphs: bool = False) -> Iterator[bool]:
    """Yields True after adding a token to each row, and False while it reads the prompts.

    A row leaves the batch once it has a finish reason, and one that has tokens already goes on from them. Each
    row draws from its own generator, so its text does not depend on what it is batched with.
    """
    obstacle = graphs.obstacle(model) if cuda_graphs else None
    if obstacle:
        log.warning("Decoding without CUDA graphs: %s.", obstacle)
        cuda_graphs = False
    batch = _Batch(model, rows, stop_ids)
    yield from batch.read_prompts()
    while True:
        batch.decode_branches()
        yield True
        if not batch.drop_finished():
            return
        if cuda_graphs:
            yield from batch.stretch()
        else:
            batch.step()


class _Batch:
    """The rows that are decoded together, with their cache.

    `_mask` has a column per position in the cache. `_chosen` holds the tokens that the model has yet to read.
    `_due` has, by the index of their row, the branches that begin after those tokens.
    """

    _mask: "torch.Tensor"
    _chosen: "torch.Tensor"

    def __init__(self, model: Any, rows: list[BatchRow], stop_ids: set[int]) -> None:
        import torch

        self._forward = Forward(model)
        self._rows = rows
        self._stop_ids = stop_ids
        self._config = model.config.get_text_config()
        self._generators = []
        for row in rows:
            if row.generator is None:
                row.generator = torch.Generator(model.device).manual_seed(row.seed + len(row.ids))
            self._generators.append(row.generator)
        self._padding: list[int] = []
        self._due: dict[int, BatchRow] = {}

    def read_prompts(self) -> Iterator[bool]:
        """Reads the prompts, yielding between their pieces, and adds the first token."""
        import torch

        given = [row.prompt + row.ids for row in self._rows]
        shared = self._read_shared(given)
        width = max(map(len, given))
        self._padding = [width - len(ids) for ids in given]
        padded = [[0] * (width - len(ids)) + ids[shared:] for ids in given]
        attended = [[1] * shared + [0] * (width - len(ids)) + [1] * (len(ids) - shared) for ids in given]
        inputs = torch.tensor(padded, device=self._forward.device)
        self._mask = torch.tensor(attended, device=self._forward.device)
        # Linear attention heeds the mask on its first pass only, so that pass must hold all the padding.
        size = max(PREFILL_TOKENS, max(self._padding) + 1)
        while inputs.shape[1]:
            piece, inputs = inputs[:, :size], inputs[:, size:]
            size = PREFILL_TOKENS
            seen = self._mask[:, : width - inputs.shape[1]]
            with torch.inference_mode():
                positions = (seen.cumsum(1) - 1).clamp(min=0)[:, -piece.shape[1] :]
                logits = self._forward(input_ids=piece, attention_mask=seen, position_ids=positions)
                if not inputs.shape[1]:
                    self._extend(logits[:, -1].float().log_softmax(-1))
            if inputs.shape[1]:
                yield False

    def drop_finished(self) -> bool:
        """Removes the finished rows, and returns whether any is left."""
        import torch

        unfinished = [index for index, row in enumerate(self._rows) if row.finish_reason is None]
        if 0 < len(unfinished) < len(self._rows):
            with torch.inference_mode():
                keep = torch.tensor(unfinished, device=self._forward.device)
                self._forward.cache.reorder_cache(keep)
                self._chosen = self._chosen[keep]
                self._mask = self._mask[keep]
            self._rows = [self._rows[index] for index in unfinished]
            self._generators = [self._generators[index] for index in unfinished]
            self._padding = [self._padding[index] for index in unfinished]
        return bool(unfinished)

    def step(self) -> None:
        import torch

        with torch.inference_mode():
            tokens = self._chosen[:, None]
            positions = self._mask.sum(1, keepdim=True)
            self._mask = torch.nn.functional.pad(self._mask, (0, 1), value=1)
            if self._config.model_type in attention.ARCHITECTURES:
                with attention.for_one_token(self._config):
                    masks = attention.as_argument(self._config, self._masks())
                    logits = self._forward(input_ids=tokens, position_ids=positions, attention_mask=masks)
            else:
                logits = self._forward(input_ids=tokens, position_ids=positions, attention_mask=self._mask)
            self._extend(logits[:, -1].float().log_softmax(-1))

    def stretch(self) -> Iterator[bool]:
        """Takes steps of one shape, until a branch is due. It yields after each but the last.

        A row that finishes meanwhile is carried along, and its tokens are thrown away.
        """
        import torch

        steps = min(graphs.STRETCH_TOKENS, max(row.max_tokens - len(row.ids) for row in self._rows))
        with torch.inference_mode():
            stretch = graphs.Stretch(self._forward, self._mask, max(steps, 1))
        try:
            while True:
                with torch.inference_mode():
                    self._extend(stretch(self._chosen))
                if self._due or stretch.done == stretch.steps or all(row.finish_reason for row in self._rows):
                    return
                yield True
        finally:
            with torch.inference_mode():
                stretch.close()
                self._mask = torch.nn.functional.pad(self._mask, (0, stretch.done), value=1)

    def decode_branches(self) -> None:
        """Decodes the branches that are due, on a fork of the cache.

        Rows without one stay in the fork as finished rows, since dropping them would copy the cache.
        """
        import torch

        if not self._due:
            return
        due, self._due = self._due, {}
        idle = BatchRow(prompt=[], sampling=Sampling(temperature=0), seed=0, max_tokens=0, finish_reason="stop")
        fork = copy.copy(self)
        fork._rows = [due.get(index, idle) for index in range(len(self._rows))]
        with torch.inference_mode():
            fork._forward = self._forward.fork()
        while not all(row.finish_reason for row in fork._rows):
            fork.step()
        for index, branch in due.items():
            row = self._rows[index]
            row.branches[len(row.ids)] = branch

    def _masks(self) -> "dict[str, torch.Tensor]":
        """The masks by layer type. Rows without padding need none, which lets a GPU use its fastest kernel."""
        if not any(self._padding):
            return {}
        mask = attention.additive(self._mask.bool(), self._forward.model.dtype)
        if "sliding_attention" not in attention.layer_types(self._config):
            return {"full_attention": mask}
        return {"full_attention": mask, "sliding_attention": mask[..., -self._config.sliding_window :]}

    def _read_shared(self, given: list[list[int]]) -> int:
        """Reads the tokens that all prompts start with only once, and returns their number.

        Padding then sits between them and the rest, which only plain attention can ignore.
        """
        import torch

        layer_types = getattr(self._config, "layer_types", None)
        if layer_types:
            plain = set(layer_types) == {"full_attention"}
        else:
            plain = not getattr(self._config, "sliding_window", None)
        shared = len(os.path.commonprefix([ids[:-1][:PREFILL_TOKENS] for ids in given]))  # noqa: RUF071
        if not plain or len(given) == 1 or shared < MIN_SHARED_TOKENS:
            return 0
        with torch.inference_mode():
            prefix = torch.tensor([given[0][:shared]], device=self._forward.device)
            self._forward(input_ids=prefix)
            self._forward.cache.reorder_cache(prefix.new_zeros(len(given)))
        return shared

    def _extend(self, logprobs: "torch.Tensor") -> None:
        import torch

        rows = self._rows
        forced_ids = {index: row.forced_ids[0] for index, row in enumerate(rows) if row.forced_ids}
        samplings = [None if row.forced_ids else row.sampling for row in rows]
        chosen = pick(logprobs, samplings, self._generators)
        if forced_ids:
            chosen[list(forced_ids)] = torch.tensor(list(forced_ids.values()), device=chosen.device)
        top = logprobs.topk(max(row.sampling.top_logprobs for row in rows)).values
        # One table, so that the host waits for the device once a step. Ids below 2**24 are exact in 32 bits.
        table = torch.cat([chosen[:, None].to(top.dtype), logprobs.gather(1, chosen[:, None]), top], dim=1)
        for index, (token, logprob, *best) in enumerate(table.tolist()):
            row = rows[index]
            if row.finish_reason:
                continue
            row.ids.append(int(token))
            row.logprobs.append(logprob)
            row.top.append(best[: row.sampling.top_logprobs])
            del row.forced_ids[:1]
            if index not in forced_ids and row.ids[-1] in self._stop_ids:
                row.finish_reason = "stop"
            elif len(row.ids) >= row.max_tokens or time.monotonic() >= row.deadline:
                row.finish_reason = "length"
            branch = row.make_branch(row) if row.make_branch else None
            if branch:
                self._due[index] = branch
        self._chosen = chosen
