"""One rollout, as a short program that yields requests and receives their results."""

import time
from collections.abc import Generator
from dataclasses import replace
from typing import NamedTuple

from cot_analyzer.engines.base import Failure, Request, Result
from cot_analyzer.recipe import Recipe
from cot_analyzer.records import PROBE, Rollout
from cot_analyzer.sampling.forcing import forced_answer, forcing_requests
from cot_analyzer.sampling.plan import Job


class Ending(NamedTuple):
    """`unforced` has the reason for each forced answer that the rollout lacks."""

    result: Rollout | Failure
    unforced: tuple[str, ...] = ()


Program = Generator[list[Request], list[Result], Ending]
"""The requests of one yield run side by side, and their results come back in the same order."""


def make_rollout(job: Job, recipe: Recipe, seed: int) -> Program:
    """Generates a trace and, for a probe, forces its answers."""
    request, started = job.request(recipe, seed), time.monotonic()
    (generation,) = yield [request]
    if isinstance(generation, Failure):
        return Ending(generation)
    rollout = job.rollout(generation, request.seed, time.monotonic() - started)

    forcing = forcing_requests(request, generation, recipe) if job.role == PROBE else {}
    if not forcing:
        return Ending(rollout)
    results = yield list(forcing.values())
    forced, unforced = [], []
    for position, result in zip(forcing, results, strict=True):
        if not isinstance(result, Failure):
            forced.append(forced_answer(position, result, recipe.prompt.answer_cue))
        elif result.passing:
            return Ending(result)  # The rollout is not saved, so that resuming makes it whole.
        else:
            unforced.append(result.reason)
    return Ending(replace(rollout, forced_answers=tuple(forced)), tuple(unforced))
