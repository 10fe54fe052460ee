"""Kernels that are started ahead, each handed to one rollout and ended with it."""

import threading
from collections import deque
from concurrent.futures import Future, ThreadPoolExecutor

from cot_analyzer.recipe import Tools
from cot_analyzer.sandbox.bubblewrap import check_installed
from cot_analyzer.sandbox.kernel import Kernel

SPARE_KERNELS = 4
WATCH_SECONDS = 0.05


class KernelManager:
    """The kernels of the running rollouts.

    Use it from one thread. Calls run on others, so that the engine goes on meanwhile.

    Raises a `UserError` unless a first kernel starts.
    """

    def __init__(self, limits: Tools, sandboxed: bool = True) -> None:
        check_installed(sandboxed)
        self._limits = limits
        self._sandboxed = sandboxed
        self._spare = deque([Kernel(limits, sandboxed)])
        self._by_rollout: dict[object, Kernel] = {}
        self._threads = ThreadPoolExecutor(limits.kernels, "cot-analyzer kernel")
        self._closed = threading.Event()
        self._watcher = threading.Thread(target=self._watch, name="cot-analyzer kernel limits", daemon=True)
        self._watcher.start()
        try:
            self._spare[0].wait_until_ready()
            self._start_spares()
        except BaseException:
            self.close()
            raise

    def run(self, rollout: object, code: str, seconds: float) -> "Future[str]":
        """Runs code for a rollout. A rollout gets its kernel with its first call, and a new one after that has died."""
        if rollout in self._by_rollout and self._by_rollout[rollout].has_reported_death:
            self.release(rollout)
        if rollout not in self._by_rollout:
            self._by_rollout[rollout] = self._spare.popleft()
            self._start_spares()
        return self._threads.submit(self._by_rollout[rollout].run, code, seconds)

    def release(self, rollout: object) -> None:
        if rollout in self._by_rollout:
            self._by_rollout.pop(rollout).close()

    def close(self) -> None:
        self._closed.set()
        kernels = [*self._by_rollout.values(), *self._spare]
        self._by_rollout.clear()
        self._spare.clear()
        for kernel in kernels:
            kernel.kill("the run ended")
        self._threads.shutdown(cancel_futures=True)
        self._watcher.join()
        for kernel in kernels:
            kernel.close()

    def _start_spares(self) -> None:
        while len(self._spare) < min(SPARE_KERNELS, self._limits.kernels):
            self._spare.append(Kernel(self._limits, self._sandboxed))

    def _watch(self) -> None:
        """Enforces the limits, between calls too, since code may leave processes behind."""
        while not self._closed.wait(WATCH_SECONDS):
            for kernel in self._by_rollout.copy().values():
                kernel.enforce_limits()
