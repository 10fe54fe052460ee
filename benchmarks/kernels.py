"""A sandboxed kernel's start and the overhead of a call, beside a bare `jupyter_client`."""

import shutil
from collections.abc import Iterator
from contextlib import closing
from functools import partial
from statistics import median
from typing import Any, NamedTuple

from jupyter_client.manager import start_new_kernel

from benchmarks.ratio import Options, Ratio, timed
from cot_analyzer.kernels.driver import PRELOADED
from cot_analyzer.kernels.kernel import Kernel
from cot_analyzer.recipe import Tools

STARTS = 5
CALLS = 100
TARGET = 1.5
PEER = "jupyter_client, no sandbox"


class Measured(NamedTuple):
    start_seconds: float
    call_seconds: float
    outputs: list[str]


def rows(options: Options) -> Iterator[Ratio]:
    works = {"starting a kernel": "start_seconds", "a call of Python": "call_seconds"}
    if not shutil.which("bwrap"):
        yield from (Ratio.unmeasured(work, PEER, TARGET, "No bubblewrap.", at_most=True) for work in works)
        return
    ours, theirs = zip(*((_ours(), _theirs()) for _ in range(STARTS)), strict=True)
    equal = ours[0].outputs == theirs[0].outputs
    note = f"Medians of {STARTS} kernels that import numpy and sympy, and of {CALLS} calls each that print a sum."
    for work, field in works.items():
        own, other = (1000 * median(getattr(run, field) for run in side) for side in (ours, theirs))
        yield Ratio(work, PEER, own, other, TARGET, equal, note, unit="ms", at_most=True)


def _ours() -> Measured:
    def start() -> Kernel:
        kernel = Kernel(Tools(), sandboxed=True)
        kernel.wait_until_ready()
        return kernel

    seconds, kernel = timed(start)
    with closing(kernel):
        calls = [timed(partial(kernel.run, f"print({n} + 1)", 10)) for n in range(CALLS)]
    return Measured(seconds, median(seconds for seconds, _ in calls), [output for _, output in calls])


def _theirs() -> Measured:
    def run(client: Any, code: str) -> str:
        messages: list[Any] = []
        client.execute_interactive(code, output_hook=messages.append)
        return "".join(message["content"].get("text", "") for message in messages)

    def start() -> Any:
        manager, client = start_new_kernel()
        run(client, PRELOADED)
        return manager, client

    seconds, (manager, client) = timed(start)
    try:
        calls = [timed(partial(run, client, f"print({n} + 1)")) for n in range(CALLS)]
    finally:
        client.stop_channels()
        manager.shutdown_kernel(now=True)
    return Measured(seconds, median(seconds for seconds, _ in calls), [output for _, output in calls])
