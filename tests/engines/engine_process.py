"""Replaces `vllm.LLM` by one that only starts a child as vLLM does, and fails with what that child found.

With a CUDA build of torch, even without a GPU, the child also tries CUDA.
"""

import sys

asked_for_a_gpu = False


def install():
    global asked_for_a_gpu
    import vllm

    asked_for_a_gpu = True
    vllm.LLM = start


def start(model_id, **options):
    import vllm

    if hasattr(vllm, "get_mp_context"):
        context = vllm.get_mp_context()
    else:
        from vllm.utils.system_utils import get_mp_context

        context = get_mp_context()
    ours, theirs = context.Pipe()
    child = context.Process(target=report, args=(theirs, sys.modules["torch"].version.cuda is not None))
    child.start()
    child.join()
    raise VLLMError(f"[{ours.recv() if ours.poll() else 'the child died'}] {options}")


def report(pipe, has_cuda):
    found = "forked" if asked_for_a_gpu else "fresh"
    if has_cuda:
        import torch

        try:
            torch.cuda.init()
        except RuntimeError as error:
            found += f": {str(error)[:60]}"
    pipe.send(found)


class VLLMError(Exception):
    pass
