"""Runs tasks in this process, on local cores or on a Dask cluster, and gives their results in order."""

import logging
import os
import signal
import threading
import time
import warnings
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import BrokenExecutor, CancelledError
from contextlib import suppress
from functools import partial
from typing import Any, TypeVar

from cot_analyzer.errors import UserError
from cot_analyzer.extras import require
from cot_analyzer.io.index import RolloutInfo
from cot_analyzer.records import CaseKey

log = logging.getLogger(__name__)

Task = TypeVar("Task")
Result = TypeVar("Result")

# Enough to keep a worker busy behind one slow task, and few enough to bound the memory.
TASKS_PER_WORKER = 4
CASES_PER_BATCH = 16
# Work is counted in characters of text, and a rollout costs about this many on top of its own.
ROLLOUT_WORK = 1_000
BATCH_WORK = 300_000
# Less than this is done before other processes would have started.
MIN_PARALLEL_WORK = 2_000_000
CONNECT_SECONDS = 10
POLL_SECONDS = 0.5


def check_workers(jobs: int | None, scheduler: str | None = None) -> None:
    if jobs is not None and jobs < 1:
        raise UserError(f"--jobs is {jobs}; it must be 1 or more. Leave it out to use every core.")
    if jobs and scheduler:
        raise UserError("--jobs is for this machine and --scheduler for a cluster. Leave out one of the two.")
    if scheduler:
        require("dask", "--scheduler", "The workers need it too.")


def work_of(infos: Sequence[RolloutInfo]) -> int:
    return sum(info.size + ROLLOUT_WORK for info in infos)


def batches_of(work: dict[CaseKey, int]) -> Iterator[list[CaseKey]]:
    """Packs the cases into batches. The largest go first, so that the workers finish together."""
    batch: list[CaseKey] = []
    for key in sorted(work, key=work.__getitem__, reverse=True):
        batch.append(key)
        if len(batch) == CASES_PER_BATCH or sum(map(work.__getitem__, batch)) >= BATCH_WORK:
            yield batch
            batch = []
    if batch:
        yield batch


def processes_for(work: int, tasks: int, jobs: int | None) -> int:
    """How many processes to use: the user's `jobs`, or else every core if the work pays for starting them."""
    if jobs is None:
        jobs = local_cores() if work >= MIN_PARALLEL_WORK else 1
    return max(min(jobs, tasks), 1)


def local_cores() -> int:
    """The number of cores that a container or a batch system leaves to this process."""
    from loky import cpu_count

    return int(cpu_count())


def map_locally(function: Callable[[Task], Result], tasks: Iterable[Task], jobs: int) -> Iterator[Result]:
    """Maps over local processes: loky's, which unlike multiprocessing's do not run the user's script again."""
    if jobs == 1:
        yield from map(function, tasks)
        return
    from loky import ProcessPoolExecutor

    threads = dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"), "1")
    executor = ProcessPoolExecutor(jobs, initializer=_serve, initargs=(os.getpid(),), env=threads)
    try:
        yield from (future.result() for future in _in_order(partial(executor.submit, function), tasks, lambda: jobs))
    except BrokenExecutor as error:
        raise UserError(
            "A worker process was killed, perhaps for want of memory. Run the command again, with fewer --jobs."
        ) from error
    finally:
        executor.shutdown(kill_workers=True)


def map_on_cluster(function: Callable[[Task], Result], tasks: Iterable[Task], scheduler: str) -> Iterator[Result]:
    """Maps over a Dask cluster.

    Each task carries its own data, so workers need no shared disk and the scheduler can rerun a lost one.
    """
    from distributed import Client, KilledWorker

    try:
        client: Any = Client(scheduler, timeout=CONNECT_SECONDS, set_as_default=False)  # type: ignore[no-untyped-call]
    except (OSError, ValueError) as error:
        raise UserError(f"No Dask scheduler answers at {scheduler}. Start it, or correct --scheduler.") from error

    def submit(task: Task) -> Any:
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Sending large graph")
            # Dask would search a bare task for keys and futures, item by item.
            return client.submit(_Call(function, task), pure=False, key=f"cot-analyzer-{os.urandom(8).hex()}")

    def result(future: Any) -> Any:
        warned = False
        while not future.done():
            if not warned and not client.nthreads():
                warned = True
                log.warning("%s has no workers. Waiting for one; Ctrl-C keeps what is done.", scheduler)
            with suppress(TimeoutError):
                future.exception(timeout=POLL_SECONDS)
        return future.result()

    with client:
        try:
            yield from map(result, _in_order(submit, tasks, lambda: max(sum(client.nthreads().values()), 1)))
        except KilledWorker as error:
            raise UserError("One task killed several Dask workers. Give them more memory, and run again.") from error
        except ImportError as error:
            raise UserError(f"A Dask worker lacks a package ({error}). Install cot-analyzer there.") from error
        except (CancelledError, OSError) as error:
            raise UserError(f"Lost the Dask cluster at {scheduler} ({error}). Run again to resume.") from error


class _Call:
    def __init__(self, function: Callable[[Any], Any], task: object) -> None:
        self._function, self._task = function, task

    def __call__(self) -> Any:
        return self._function(self._task)


def _in_order(submit: Callable[[Task], Any], tasks: Iterable[Task], workers: Callable[[], int]) -> Iterator[Any]:
    """The tasks' futures. Tasks are taken only as fast as those are waited for."""
    futures: deque[Any] = deque()
    for task in tasks:
        futures.append(submit(task))
        while futures and (futures[0].done() or len(futures) >= TASKS_PER_WORKER * workers()):
            yield futures.popleft()
    while futures:
        yield futures.popleft()


def _serve(parent: int) -> None:
    """Leaves Ctrl-C to the parent, and ends this worker if the parent is killed."""

    def watch() -> None:
        while os.getppid() == parent:
            time.sleep(POLL_SECONDS)
        os._exit(1)

    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=watch, daemon=True).start()
