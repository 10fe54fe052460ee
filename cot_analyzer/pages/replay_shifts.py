"""How each variant shifts the logprobs along the original's trace, from its replays."""

import math
from typing import NamedTuple

import numpy as np

from cot_analyzer.pages.case_view import CaseView, RolloutView
from cot_analyzer.records import Replay

MAX_BARS = 100
MAX_ROWS = 16
# In nats. The axis reaches at least this far, so that rounding does not look like a shift.
MIN_TOP = 1.0
# A token that loses less is not worth naming.
MIN_FALL = 0.1


class ReplayShift(NamedTuple):
    """One replay as the page shows it.

    `total` is the shift in the logprob of the whole trace. `bars` run from the start of the trace: the largest fall
    in each stretch, as a share of the plot's height.
    """

    name: str
    replay: Replay
    total: float
    bars: list[float]

    @property
    def times_less_likely(self) -> float | None:
        """How many times less likely the token that falls most becomes."""
        return math.exp(min(self.replay.fall, 50)) if self.replay.fall >= MIN_FALL else None


class ReplayShifts(NamedTuple):
    entry: RolloutView
    top: float
    rows: list[ReplayShift]


def replay_shifts(case_view: CaseView) -> ReplayShifts | None:
    """A case's replays, with the largest loss of logprob first.

    Renamings come last and do not set the scale, since the old name is bound to fall.
    """
    entry = next((entry for entry in case_view.entries if entry.rollout.replays), None)
    if entry is None:
        return None
    ranked = sorted(entry.rollout.replays, key=lambda replay: (replay.perturbation == "rename", sum(replay.gains)))
    replays = ranked[:MAX_ROWS]
    top = max([MIN_TOP, *(replay.fall for replay in replays if replay.perturbation != "rename")])
    rows = []
    for replay in replays:
        family = replay.perturbation
        n_replays = sum(other.perturbation == family for other in replays)
        variants = {other.rollout.variant for other in case_view.families.get(family, ())}
        name = f"{family} {replay.variant}" if n_replays > 1 or len(variants) > 1 else family
        rows.append(ReplayShift(name, replay, total=math.fsum(replay.gains), bars=_bars(replay, top)))
    return ReplayShifts(entry, top, rows)


def _bars(replay: Replay, top: float) -> list[float]:
    stretches = np.array_split(np.array(replay.gains), min(len(replay.gains), MAX_BARS))
    heights = np.clip([-stretch.min() / top for stretch in stretches], 0, 1)
    return [round(height, 3) for height in heights.tolist()]
