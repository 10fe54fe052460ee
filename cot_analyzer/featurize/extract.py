"""All the features of a case, and what evidence it offers."""

from collections.abc import Collection, Mapping

from cot_analyzer.errors import UserError
from cot_analyzer.featurize import drift, entropy, grounding, replays, stability, structure
from cot_analyzer.featurize.case import Case
from cot_analyzer.featurize.declaration import MISSING, Feature
from cot_analyzer.records import Floats
from cot_analyzer.terminal import several

# Raised only if released definitions must change after all; a model names the version it was trained on.
FEATURE_VERSION = 1
GROUPS: dict[str, tuple[Feature, ...]] = {
    "stability": stability.FEATURES,
    "entropy": entropy.FEATURES + replays.FEATURES,
    "drift": drift.FEATURES,
    "structure": structure.FEATURES,
    "grounding": grounding.FEATURES,
}
FEATURES = {feature.name: feature for group in GROUPS.values() for feature in group}
GROUP_OF = {feature.name: name for name, group in GROUPS.items() for feature in group}
COUNTS = {
    "n_originals": "Rollouts of the original (or of the variants, in a case without an original).",
    "n_variants": "Rollouts of variants that keep the answer.",
    "n_original_votes": "Rollouts of the original that count for agreement.",
    "n_variant_votes": "Rollouts of variants that count for agreement.",
    "n_votes": "The sum of those two.",
    "n_with_logprobs": "Rollouts with logprobs.",
    "n_forced": "Forced answers.",
}


def check_groups(groups: Collection[str]) -> None:
    unknown = [name for name in groups if name not in GROUPS]
    if unknown:
        raise UserError(f"There is no feature group {unknown[0]}. Choose from {', '.join(GROUPS)}.")


def extract(
    case: Case,
    groups: Collection[str],
    vectors: Mapping[str, Floats] | None = None,
    outline: grounding.Outliner | None = None,
) -> dict[str, float]:
    """Every feature of those groups, NaN where it cannot be computed, and the counts."""
    values: dict[str, float] = {}
    for name, module in (
        ("stability", stability),
        ("entropy", entropy),
        ("entropy", replays),
        ("structure", structure),
    ):
        if name in groups:
            values |= module.compute(case)
    if "drift" in groups:
        values |= drift.compute(case, vectors)
    if "grounding" in groups and outline:
        values |= grounding.compute(case, outline)
    declared = {name: float(values.get(name, MISSING)) for name in FEATURES if GROUP_OF[name] in groups}
    return declared | _counts(case)


def _counts(case: Case) -> dict[str, int]:
    rollouts = [trace.rollout for trace in case.probes]
    voters = len(stability.votes(case.originals)), len(stability.votes(case.variants))
    with_logprobs = sum(r.top_logprobs is not None or r.logprobs is not None for r in rollouts)
    forced = sum(len(rollout.forced_answers) for rollout in rollouts)
    counts = (len(case.originals), len(case.variants), *voters, sum(voters), with_logprobs, forced)
    return dict(zip(COUNTS, counts, strict=True))


def describe_evidence(case: Case) -> str:
    """What the features had to go on, in words."""
    counts = _counts(case)
    families = sorted({trace.rollout.perturbation for trace in case.probes if not trace.rollout.is_original})
    if case.has_original:
        parts = [f"{several(counts['n_originals'], 'sample')} of the original"]
        parts += [
            f"{several(len(case.variants), 'variant rollout')} ({', '.join(families)})" if families else "no variants"
        ]
    else:
        parts = [
            "no original",
            f"{several(len(case.originals), 'variant rollout')} in its place ({', '.join(families)})",
        ]
    known = counts["n_with_logprobs"]
    parts += ["logprobs" if known == len(case.probes) else f"logprobs for {known}" if known else "no logprobs"]
    readers = sorted({trace.rollout.logprobs_model or case.key.model_id for trace in case.probes} - {case.key.model_id})
    if readers:
        parts[-1] += f" (from {', '.join(readers)})"
    parts += [several(counts["n_forced"], "forced answer")] if counts["n_forced"] else []
    replayed = sum(len(trace.rollout.replays) for trace in case.originals)
    parts += [several(replayed, "replay")] if replayed else []
    truncated = sum(trace.truncated for trace in case.probes)
    if truncated:
        parts.append(f"{truncated} cut off")
    if not any(trace.vote for trace in case.probes):
        parts.append("no answer was given")
    return ", ".join(parts)
