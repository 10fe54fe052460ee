"""How much time a call of `are_robust` may take."""

import os
from collections.abc import Callable
from dataclasses import dataclass

Clock = Callable[[], float]


@dataclass(frozen=True)
class Budget:
    """In seconds. `margin` is the share of a limit that is never planned for.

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

    def deadline(self, imported_at: float, now: float, calls_before: int, problems: int) -> float:
        """A first call with one problem counts from import. Any other gets its share of what the run has left."""
        usable = 1 - self.margin
        if calls_before == 0 and problems == 1:
            return imported_at + self.call_seconds * usable
        left = imported_at + self.run_seconds * usable - now
        # Beyond the expected calls, each still leaves something for another.
        share = left / (self.calls - calls_before if calls_before < self.calls else 2)
        return now + min(share, problems * self.call_seconds * usable)
