"""The policy for a case that has a fixed time: the recipe's token cap stands for that time."""

from collections.abc import Callable
from dataclasses import replace

from cot_analyzer.recipe import Recipe
from cot_analyzer.records import Rollout
from cot_analyzer.sampling.plan import Job

# A further round begins only if traces this many times as long as the longest so far would fit.
LENGTH_MARGIN = 1.5


class WithinDeadline:
    """Samples the plan side by side. Steps that its traces leave unused go to further rounds of `spare` jobs.

    It counts tokens, not seconds, so two runs sample alike unless `is_late` comes true.
    """

    def __init__(self, jobs: list[Job], spare: list[Job], recipe: Recipe, is_late: Callable[[], bool]) -> None:
        self._plan = jobs
        self._is_late = is_late
        self._round_size = len(jobs)
        # A plan that takes several batches has no steps to spare.
        self._spare = spare if len(jobs) <= recipe.batch_size else []
        self._steps_left = recipe.sampling.max_tokens
        self._longest = self._longest_of_round = 0

    def next_round(self) -> list[Job]:
        if self._is_late():
            return []
        if self._plan:
            jobs, self._plan = self._plan, []
            return jobs
        self._steps_left -= self._longest_of_round
        self._longest_of_round = 0
        if not self._longest or self._steps_left < LENGTH_MARGIN * self._longest:
            return []
        jobs, self._spare = self._spare[: self._round_size], self._spare[self._round_size :]
        return [replace(job, max_tokens=self._steps_left) for job in jobs]

    def record(self, rollout: Rollout) -> None:
        self._longest_of_round = max(self._longest_of_round, rollout.n_tokens or 0)
        self._longest = max(self._longest, self._longest_of_round)

    def give_up(self, job: Job) -> None:
        """Does nothing, since no job is asked for twice."""
