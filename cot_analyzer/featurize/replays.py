"""The part of entropy that comes from replays: do the variants pull the original's own trace away?"""

import math

from cot_analyzer.featurize.declaration import REPLAYS, ROBUST, SPURIOUS, VARIANTS, Feature, mean
from cot_analyzer.traces.case import Case

FEATURES = (
    Feature(
        "replay_shift",
        "Mean over variants of the logprob that the reference trace gains under the variant's prompt, in nats.",
        "the model's readiness to repeat its own reasoning when it is asked a variant",
        ROBUST,
        (REPLAYS, VARIANTS),
    ),
    Feature(
        "replay_fall",
        "The most logprob that one token of that trace loses, in nats, averaged over variants that rename nothing.",
        "the variants' pull away from one word of the original's reasoning",
        SPURIOUS,
        (REPLAYS, VARIANTS),
    ),
    Feature(
        "replay_distractor_shift",
        "`replay_shift` over the variants of the family `distract` alone.",
        "the model's readiness to repeat its own reasoning beside an irrelevant number",
        ROBUST,
        (REPLAYS, VARIANTS),
    ),
)


def compute(case: Case) -> dict[str, float]:
    replays = [replay for trace in case.originals for replay in trace.rollout.replays]
    shifts = [(replay.perturbation, math.fsum(replay.gains)) for replay in replays]
    return {
        "replay_shift": mean(shift for _, shift in shifts),
        # Under a new name the old one must fall, and that would hide every other token.
        "replay_fall": mean(replay.fall for replay in replays if replay.perturbation != "rename"),
        "replay_distractor_shift": mean(shift for family, shift in shifts if family == "distract"),
    }
