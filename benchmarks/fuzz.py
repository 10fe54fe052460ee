"""Fuzzes the readers, the step splitter, the answer parser, the perturbations and the model loader.

A finding is a crash, a broken invariant, a hang, or time that grows faster than the input. Each is saved.
"""

import argparse
import logging
import multiprocessing
import shutil
import sys
import tempfile
import time
import traceback
from collections import Counter
from collections.abc import Callable, Sequence
from contextlib import closing, suppress
from functools import partial
from multiprocessing.connection import Connection
from pathlib import Path
from random import Random
from typing import NamedTuple

from benchmarks import fuzz_files as files
from benchmarks import fuzz_texts as texts
from benchmarks.fuzz_files import File
from benchmarks.ratio import ROOT

HANG_SECONDS = 60
MAX_MEMORY_BYTES = 6 * 2**30
# Above the parsers' fixed limits of length, below which a bounded cost can look quadratic.
GROWTH_BYTES = 20_000
GROWTH = 8
# Linear time gives 8 and quadratic time 64.
MAX_SLOWDOWN = 24
NOTICEABLE_SECONDS = 0.2
GROWTH_EVERY = 25


class Target(NamedTuple):
    make: Callable[[Random], File]
    grow: Callable[[Random], Callable[[int], File]]
    check: Callable[[Path], None]


class Finding(NamedTuple):
    """Findings with the same `summary` count as one."""

    summary: str
    detail: str
    file: File


def _on_text(check: Callable[[str], None], pieces: list[str], frames: tuple[str, ...]) -> Target:
    def grow(rng: Random) -> Callable[[int], File]:
        of_size = texts.growing_text(rng, pieces, frames)
        return lambda size: File("input.txt", of_size(size).encode())

    return Target(
        lambda rng: File("input.txt", texts.text_from(rng, pieces, frames).encode()),
        grow,
        lambda path: check(path.read_bytes().decode()),
    )


def _on_files(check: Callable[[Path], None], seeds: list[File], formats: bool) -> Target:
    make, grow = files.damaged, files.growing_file
    return Target(partial(make, seeds=seeds, formats=formats), partial(grow, seeds=seeds, formats=formats), check)


TARGETS = {
    "readers": _on_files(files.check_readers, files.table_seeds(), formats=True),
    "steps": _on_text(texts.check_steps, texts.TRACE_PIECES, texts.TRACE_FRAMES),
    "answers": _on_text(texts.check_answers, texts.TRACE_PIECES, texts.TRACE_FRAMES),
    "perturbations": _on_text(texts.check_perturbations, texts.PROBLEM_PIECES, texts.PROBLEM_FRAMES),
    "model": _on_files(files.check_model, files.model_seeds(), formats=False),
}


def _serve(line: Connection) -> None:
    logging.disable(logging.CRITICAL)
    with suppress(ImportError, ValueError, OSError):
        import resource

        resource.setrlimit(resource.RLIMIT_DATA, (MAX_MEMORY_BYTES, MAX_MEMORY_BYTES))
    with suppress(EOFError):
        while True:
            name, path = line.recv()
            start = time.process_time()
            try:
                TARGETS[name].check(path)
                line.send(time.process_time() - start)
            except BaseException as error:  # A panic in polars is no `Exception`.
                frames = [f for f in traceback.extract_tb(error.__traceback__) if "site-packages" not in f.filename]
                where = f"{Path(frames[-1].filename).name}:{frames[-1].lineno}"
                line.send((f"{type(error).__name__} at {where}", traceback.format_exc()))


class Watchdog:
    """Runs checks in a child process, which is replaced when it dies or hangs."""

    def __init__(self, folder: Path, limit: float = HANG_SECONDS) -> None:
        self._folder, self._limit = folder, limit
        self._start()

    def run(self, name: str, file: File) -> float | Finding:
        """The CPU seconds that the check took, or what went wrong."""
        path = self._folder / file.name
        path.write_bytes(file.content)
        self._line.send((name, path))
        try:
            if self._line.poll(self._limit):
                reply = self._line.recv()
                return reply if isinstance(reply, float) else Finding(reply[0], reply[1], file)
            summary = f"hang on {file.name}"
        except (EOFError, OSError):
            summary = f"the process died on {file.name}"
        finally:
            path.unlink()
        self.close()
        self._start()
        return Finding(summary, f"No reply within {self._limit} s.", file)

    def close(self) -> None:
        self._child.kill()
        self._child.join()
        self._line.close()

    def _start(self) -> None:
        context = multiprocessing.get_context("spawn")
        self._line, other = context.Pipe()
        self._child = context.Process(target=_serve, args=(other,), daemon=True)
        self._child.start()
        other.close()


def too_slow(run: Callable[[File], float | Finding], of_size: Callable[[int], File]) -> Finding | None:
    """Measures again before it complains, with other sizes so that no cache helps."""
    for size in (GROWTH_BYTES, GROWTH_BYTES * 11 // 10, GROWTH_BYTES * 12 // 10):
        file = of_size(GROWTH * size)
        if isinstance(small := run(of_size(size)), Finding):
            return small
        if isinstance(large := run(file), Finding):
            return large
        if large < max(NOTICEABLE_SECONDS, MAX_SLOWDOWN * small):
            return None
    motif = file.content[len(file.content) // 2 :][:24]
    return Finding(f"worse than linear near {motif!r}", f"{small:.3f} s, and {large:.3f} s for {GROWTH}× that.", file)


def fuzz(names: Sequence[str], seconds: float, seed: int, out: Path) -> int:
    """Gives each target the same time. Returns the number of distinct findings."""
    spent = dict.fromkeys(names, 0.0)
    trials: Counter[str] = Counter()
    seen: set[tuple[str, str]] = set()
    with tempfile.TemporaryDirectory() as folder, closing(Watchdog(Path(folder))) as watchdog:
        while sum(spent.values()) < seconds:
            name, start = min(spent, key=spent.__getitem__), time.monotonic()
            trials[name] += 1
            label, run = f"{name}-{seed}-{trials[name]}", partial(watchdog.run, name)
            target, rng = TARGETS[name], Random(label)
            found = run(target.make(rng)) if trials[name] % GROWTH_EVERY else too_slow(run, target.grow(rng))
            if isinstance(found, Finding) and (name, found.summary) not in seen:
                seen.add((name, found.summary))
                print(f"{name}: {found.summary}\n  {_save(found, out / label)}", flush=True)
            spent[name] += time.monotonic() - start
    for name in names:
        print(f"{name}: {trials[name]:,} inputs, {trials[name] // GROWTH_EVERY:,} of them checked for growth")
    print(f"Findings: {len(seen)}")
    return len(seen)


def _save(found: Finding, folder: Path) -> Path:
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir(parents=True)
    (folder / "finding.log").write_text(f"{found.summary}\n{found.detail}\n", errors="backslashreplace")
    (folder / found.file.name).write_bytes(found.file.content)
    return folder / found.file.name


def main(arguments: Sequence[str] | None = None) -> int:
    parser = argparse.ArgumentParser("python -m benchmarks.fuzz", description=__doc__)
    parser.add_argument("--minutes", type=float, default=10)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--target", action="append", choices=TARGETS, help="may be repeated; by default all")
    parser.add_argument("--out", type=Path, default=ROOT / ".bench" / "fuzz", help="where findings are saved")
    parser.add_argument("--replay", type=Path, metavar="FILE", help="check one saved input, in this process")
    given = parser.parse_args(arguments)
    if given.replay is None:
        return int(fuzz(given.target or list(TARGETS), 60 * given.minutes, given.seed, given.out) > 0)
    for name in given.target or [given.replay.resolve().parent.name.partition("-")[0]]:
        if name not in TARGETS:
            parser.error("the file's folder names no target. Give --target.")
        TARGETS[name].check(given.replay)
    return 0


if __name__ == "__main__":
    sys.exit(main())
