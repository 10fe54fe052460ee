"""What a case lacks, in the words that stand where a plot or a mark would have been."""

from typing import NamedTuple

from cot_analyzer.pages.lineup import Lineup


class Gap(NamedTuple):
    name: str
    effect: str


def gaps(lineup: Lineup) -> list[Gap]:
    case, entries = lineup.case, lineup.entries
    found = []
    if not case.has_original:
        found.append(Gap("No original", "The variants stand in for its samples, and no departure is marked."))
    elif len(case.originals) == 1:
        found.append(Gap("One sample", "The original was sampled once, so its own scatter is unknown."))
    if case.has_original and not case.variants:
        found.append(Gap("No variants", "Nothing shows how the answer stands up to rewording."))
    if lineup.measure is None:
        found.append(Gap("No logprobs", "There is no entropy profile, and tokens are not shaded."))
    elif lineup.measure == "surprisal":
        found.append(Gap("No top logprobs", "Entropy needs them, so the sampled token's surprisal is shown instead."))
    if lineup.measure and (bare := sum(entry.bits is None for entry in entries)):
        found.append(Gap("Some logprobs missing", f"{bare} of {len(entries)} rollouts have no profile or shading."))
    if lineup.answer is None:
        found.append(Gap("No answer", "No rollout gave one, so agreement cannot be measured."))
    return found
