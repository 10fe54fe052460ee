"""Decides, as a case's rollouts come in, which are still worth making."""

from collections import Counter
from collections.abc import Iterable

from cot_analyzer.recipe import Recipe
from cot_analyzer.records import LABEL, ORIGINAL, PROBE, Rollout
from cot_analyzer.sampling.plan import Job
from cot_analyzer.traces.grading import SymbolicComparer, is_correct
from cot_analyzer.traces.trace import Trace


class CaseRun:
    """Every decision follows from the rollouts seen, so a resumed run decides as the first one did."""

    def __init__(
        self,
        jobs: list[Job],
        recipe: Recipe,
        saved: Iterable[Rollout],
        symbolic: SymbolicComparer | None = None,
    ) -> None:
        self._recipe, self._symbolic = recipe, symbolic
        self.unmade = {job.slot: job for job in jobs}
        self._started: set[tuple[str, str, int]] = set()
        self._correct: dict[tuple[str, str, int], bool] = {}
        self._answers: Counter[str] = Counter()
        screen = recipe.labels.screen
        graded = [job.slot for job in jobs if job.role == LABEL and job.slot[0] == ORIGINAL] if screen else []
        self._hurdles = [graded[:screen], graded] if graded else []
        self.screened_out = False
        for rollout in saved:
            self.record(rollout)

    def record(self, rollout: Rollout) -> None:
        self.unmade.pop(rollout.slot, None)
        if not rollout.is_original:
            return
        if rollout.role == LABEL and self._hurdles and rollout.gold is not None:
            self._correct[rollout.slot] = is_correct(Trace(rollout).answer, rollout.gold, self._symbolic)
        elif rollout.role == PROBE and self._recipe.probes.stop_after_agreement:
            trace = Trace(rollout)
            if trace.answer and trace.vote:
                self._answers[trace.vote] += 1

    def drop_needless(self) -> list[Job]:
        """Removes and returns the jobs that screening or agreement has made pointless."""
        for hurdle in self._hurdles:
            if all(slot in self._correct for slot in hurdle):
                accuracy = sum(self._correct[slot] for slot in hurdle) / len(hurdle)
                self.screened_out |= accuracy < self._recipe.labels.screen_accuracy
        enough = self._recipe.probes.stop_after_agreement
        agreed = enough > 0 and max(self._answers.values(), default=0) >= enough
        needless = [
            job
            for job in self.unmade.values()
            if self.screened_out or (agreed and job.role == PROBE and job.slot[0] == ORIGINAL)
        ]
        return [self.unmade.pop(job.slot) for job in needless]

    def take_ready(self) -> list[Job]:
        """Jobs that can start now and were not handed out before."""
        open_hurdle = next((h for h in self._hurdles if any(slot in self.unmade for slot in h)), self.unmade)
        ready = [slot for slot in open_hurdle if slot in self.unmade and slot not in self._started]
        self._started.update(ready)
        return [self.unmade[slot] for slot in ready]
