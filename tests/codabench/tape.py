"""Stands in for a CUDA graph on a CPU: the operators of one step are replayed on the same memory, without Python."""

import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

# These read a value on the host or copy one from it, which a capture forbids.
FORBIDDEN = ("item", "is_nonzero", "_local_scalar_dense", "nonzero", "equal", "lift_fresh", "masked_select")


class Tape(TorchDispatchMode):
    replays = 0

    def __init__(self):
        super().__init__()
        self.calls = []

    def __torch_dispatch__(self, operator, types, args=(), kwargs=None):
        assert operator.__name__.partition(".")[0] not in FORBIDDEN, f"{operator} cannot be captured"
        made = operator(*args, **(kwargs or {}))
        self.calls.append((operator, args, kwargs or {}, made))
        return made

    def replay(self):
        Tape.replays += 1
        for operator, args, kwargs, made in self.calls:
            for old, new in zip(tree_leaves(made), tree_leaves(operator(*args, **kwargs)), strict=True):
                if isinstance(old, torch.Tensor) and old.data_ptr() != new.data_ptr():
                    old.copy_(new)


def run_and_record(step, device):
    with Tape() as tape:
        step()
    return tape.replay
