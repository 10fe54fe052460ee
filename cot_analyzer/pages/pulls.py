"""Where along the original's trace each variant pulls, from its replays."""

import math
from typing import NamedTuple

import numpy as np

from cot_analyzer.pages.case_view import CaseView, RolloutView
from cot_analyzer.records import Replay

MAX_BARS = 100
MAX_ROWS = 16
# In nats. The axis reaches at least this far, so that rounding does not look like a pull.
MIN_TOP = 1.0
# A token that loses less is not worth naming.
MIN_FALL = 0.1


class Pull(NamedTuple):
    """One replay as the page shows it.

    `bars` run from the start of the trace: the largest fall in each stretch, as a share of the plot's height.
    """

    name: str
    replay: Replay
    shift: float
    bars: list[float]

    @property
    def times_less_likely(self) -> float | None:
        """How many times less likely the token that falls most becomes."""
        return math.exp(min(self.replay.fall, 50)) if self.replay.fall >= MIN_FALL else None


class Pulls(NamedTuple):
    entry: RolloutView
    top: float
    rows: list[Pull]


def pulls_of(case_view: CaseView) -> Pulls | None:
    """A case's replays.

    The strongest pull comes first, but renamings last and off the scale: the old name is bound to fall.
    """
    entry = next((entry for entry in case_view.entries if entry.rollout.replays), None)
    if entry is None:
        return None
    ranked = sorted(entry.rollout.replays, key=lambda replay: (replay.perturbation == "rename", sum(replay.gains)))
    replays = ranked[:MAX_ROWS]
    top = max([MIN_TOP, *(replay.fall for replay in replays if replay.perturbation != "rename")])
    rows = []
    for replay in replays:
        several = sum(other.perturbation == replay.perturbation for other in replays) > 1
        several = several or len({e.rollout.variant for e in case_view.families.get(replay.perturbation, ())}) > 1
        stretches = np.array_split(np.array(replay.gains), min(len(replay.gains), MAX_BARS))
        bars = [round(float(np.clip(-stretch.min() / top, 0, 1)), 3) for stretch in stretches]
        name = f"{replay.perturbation} {replay.variant}" if several else replay.perturbation
        rows.append(Pull(name, replay, math.fsum(replay.gains), bars))
    return Pulls(entry, top, rows)
