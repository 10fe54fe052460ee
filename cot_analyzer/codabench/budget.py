"""How much time a call of `are_robust` may take."""

import math
import os
from collections.abc import Callable
from dataclasses import dataclass

from cot_analyzer.recipe import Recipe

Clock = Callable[[], float]
# A step for a full batch of several problems takes up to this many times as long as one for a single problem.
FULL_BATCH_COST = 1.4
MIN_SAMPLES = 2


@dataclass(frozen=True)
class Budget:
    """The time limits, in seconds. `margin` is the share of a limit that is never planned for.

    `calls` is how many calls a harness that passes whole batches may make: one per model and effort.
    """

    call_seconds: float = 160.0
    run_seconds: float = 3600.0
    margin: float = 0.1
    calls: int = 7

    def with_environment(self) -> "Budget":
        call = float(os.environ.get("COT_ANALYZER_CALL_SECONDS", self.call_seconds))
        run = float(os.environ.get("COT_ANALYZER_RUN_SECONDS", self.run_seconds))
        return Budget(call, run, self.margin, self.calls)

    def fitted(self, recipe: Recipe, problems: int) -> Recipe:
        """For a call with several problems: fewer samples and then a lower cap, until they fit its share of the run.

        It goes by the limits, not by the clock, so two runs sample alike.
        """
        turns = self.run_seconds / self.calls / (FULL_BATCH_COST * self.call_seconds)
        probes = recipe.probes
        variants, samples = probes.variants * len(probes.families), probes.samples

        def turns_needed(samples: int) -> int:
            return math.ceil(problems / max(recipe.batch_size // max(samples + variants, 1), 1))

        while samples > MIN_SAMPLES and turns_needed(samples) > max(turns, 1):
            samples -= 1
        cap = max(int(recipe.sampling.max_tokens * min(turns / turns_needed(samples), 1)), 1)
        return recipe.override({"sampling": {"max_tokens": cap}, "probes": {"samples": samples}}, "the budget")

    def deadline(self, imported_at: float, now: float, calls_before: int, problems: int) -> float:
        """When a call must end.

        A first call with one problem counts from import. Any other gets its share of what the run has left.
        """
        usable = 1 - self.margin
        if calls_before == 0 and problems == 1:
            return imported_at + self.call_seconds * usable
        left = imported_at + self.run_seconds * usable - now
        # Beyond the expected calls, each still leaves something for another.
        share = left / (self.calls - calls_before if calls_before < self.calls else 2)
        return now + min(share, problems * self.call_seconds * usable)
