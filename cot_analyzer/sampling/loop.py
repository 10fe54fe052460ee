"""Keeps an engine busy with the jobs of many cases."""

import time
from collections import deque
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from itertools import count, islice
from typing import NamedTuple

from cot_analyzer.engines.base import Engine, Failure, Request, Result
from cot_analyzer.recipe import Recipe
from cot_analyzer.records import PROBE, ForcedAnswer, Rollout
from cot_analyzer.sampling.case import CaseRun
from cot_analyzer.sampling.forcing import forced_answer, forcing_requests
from cot_analyzer.sampling.plan import Job


class Outcome(NamedTuple):
    """What became of a job: a rollout, a failure, or None if it turned out not to be needed."""

    job: Job
    result: Rollout | Failure | None


@dataclass
class _Attempt:
    case: CaseRun
    job: Job
    request: Request
    started: float = field(default_factory=time.monotonic)
    rollout: Rollout | None = None
    forced: list[ForcedAnswer] = field(default_factory=list)
    awaited: int = 0


class SamplingLoop:
    def __init__(self, engine: Engine, recipe: Recipe, seed: int) -> None:
        self._engine, self._recipe, self._seed = engine, recipe, seed
        self._tickets = count()
        self._open: dict[int, tuple[_Attempt, int | None]] = {}
        self._ready: deque[tuple[CaseRun, Job]] = deque()
        self.unforced = 0
        """How many forced answers the engine refused. Their rollouts are kept without them."""

    def run(self, cases: Iterable[CaseRun]) -> Iterator[list[Outcome]]:
        """Yields after every turn of the engine, even with nothing, so that the caller can save on time."""
        waiting = iter(cases)
        while True:
            outcomes: list[Outcome] = []
            while len(self._open) < self._engine.capacity:
                if self._ready:
                    self._start(*self._ready.popleft())
                elif case := next(waiting, None):
                    outcomes += self._advance(case)
                else:
                    break
            if not self._open:
                yield outcomes
                return
            for ticket, result in self._engine.collect():
                if ticket in self._open:
                    outcomes += self._receive(*self._open.pop(ticket), result)
            yield outcomes

    def _start(self, case: CaseRun, job: Job) -> None:
        if job.slot in case.unmade:
            attempt = _Attempt(case, job, job.request(self._recipe, self._seed))
            self._submit(attempt, attempt.request, None)

    def _submit(self, attempt: _Attempt, request: Request, position: int | None) -> None:
        ticket = next(self._tickets)
        attempt.awaited += 1
        self._open[ticket] = attempt, position
        self._engine.submit(ticket, request)

    def _receive(self, attempt: _Attempt, position: int | None, result: Result) -> list[Outcome]:
        attempt.awaited -= 1
        if isinstance(result, Failure):
            if position is None or result.passing:
                # Without all its forced answers the rollout is not saved, so that resuming makes it whole.
                self._abandon([attempt.job])
                return [Outcome(attempt.job, result)]
            self.unforced += 1
        elif position is not None:
            attempt.forced.append(forced_answer(position, result))
        else:
            attempt.rollout = attempt.job.rollout(result, attempt.request.seed, time.monotonic() - attempt.started)
            if attempt.job.role == PROBE:
                for at, request in forcing_requests(attempt.request, result, self._recipe).items():
                    self._submit(attempt, request, at)
        if attempt.awaited:
            return []
        assert attempt.rollout is not None
        rollout = replace(attempt.rollout, forced_answers=tuple(sorted(attempt.forced)))
        attempt.case.record(rollout)
        return [Outcome(attempt.job, rollout), *self._advance(attempt.case)]

    def _abandon(self, jobs: list[Job]) -> None:
        for ticket in [t for t, (attempt, _) in self._open.items() if attempt.job in jobs] if jobs else ():
            self._engine.cancel(ticket)
            del self._open[ticket]

    def _advance(self, case: CaseRun) -> list[Outcome]:
        needless = case.drop_needless()
        self._abandon(needless)
        self._ready.extend((case, job) for job in case.take_ready())
        return [Outcome(job, None) for job in needless]


def generate_all(engine: Engine, requests: Iterable[Request]) -> Iterator[tuple[int, Result]]:
    """Plain generation: (index, result) as requests finish. A request is taken only once the engine has room."""
    waiting, unfinished = enumerate(requests), 0
    while True:
        for index, request in islice(waiting, engine.capacity - unfinished):
            engine.submit(index, request)
            unfinished += 1
        if not unfinished:
            return
        for done in engine.collect():
            unfinished -= 1
            yield done
