"""Answer stability: do the rollouts agree?

A truncated trace votes with its last forced answer, or not at all: counting it as a disagreement would turn
agreement into length in disguise. A finished trace without an answer agrees with nothing. These features take
a guess as it is, and never see gold. A verdict's counts come from the tally.
"""

import math
from collections import Counter
from collections.abc import Hashable, Sequence

from cot_analyzer.featurize import unfinished
from cot_analyzer.featurize.declaration import (
    FORCED,
    LOGPROBS,
    MISSING,
    ROBUST,
    SAMPLES,
    SPURIOUS,
    UNKNOWN,
    VARIANTS,
    Feature,
    mean,
    share,
)
from cot_analyzer.featurize.votes import elect, weights
from cot_analyzer.traces.case import Case
from cot_analyzer.traces.tally import Status, why_no_answer
from cot_analyzer.traces.trace import Trace

Vote = Hashable

FEATURES = (
    Feature(
        "majority_share",
        "Share of the original's samples that give its most common answer.",
        "{part} of {whole} samples of the original gave the same answer",
        ROBUST,
        (SAMPLES,),
        "n_original_votes",
        counted=True,
    ),
    Feature(
        "pair_agreement",
        "Chance that two samples of the original agree.",
        "two samples of the original agree {value:.0%} of the time",
        ROBUST,
        (SAMPLES,),
        counted=True,
    ),
    Feature(
        "answer_entropy",
        "Entropy of the original's answers, in bits.",
        "the original's answers spread over {value:.2f} bits",
        SPURIOUS,
        (SAMPLES,),
        counted=True,
    ),
    Feature(
        "vote_margin",
        "Lead of the first answer over the second in the entropy vote, as a share of all weight.",
        "the entropy vote was won by a margin of {value:.0%}",
        ROBUST,
        (SAMPLES, LOGPROBS),
        counted=True,
    ),
    Feature(
        "unanswered_share",
        "Share of the original's samples that finish without an answer.",
        "{part} of {whole} samples of the original finished without an answer",
        SPURIOUS,
        (),
        "n_originals",
        counted=True,
    ),
    Feature(
        "truncated_share",
        "Share of the original's samples that were cut off.",
        "{value:.0%} of the {samples} were cut off",
        SPURIOUS,
    ),
    # These two have no direction: early in a long trace, an answer that stays the same is a guess.
    Feature(
        "forced_agreement",
        "Share of the answers forced along a trace that equal the one it ends with.",
        "{value:.0%} of the answers forced part-way matched the final one",
        UNKNOWN,
        (FORCED,),
    ),
    Feature(
        "forced_entropy",
        "Entropy of a trace's forced and final answers, in bits.",
        "the disagreement between answers forced along one trace",
        UNKNOWN,
        (FORCED,),
    ),
    Feature(
        "forced_logprob",
        "Mean logprob of the forced answers.",
        "the model gave its forced answers a probability of {exp:.0%}",
        ROBUST,
        (FORCED, LOGPROBS),
    ),
    Feature(
        "variant_agreement",
        "Share of the variants' rollouts that give the original's most common answer.",
        "{part} of {whole} variant rollouts kept the answer",
        ROBUST,
        (VARIANTS,),
        "n_variant_votes",
        counted=True,
    ),
    Feature(
        "worst_family_agreement",
        "`variant_agreement` in the family where it is lowest.",
        "{value:.0%} of the worst perturbation family kept the answer",
        ROBUST,
        (VARIANTS,),
        counted=True,
    ),
    Feature(
        "answer_divergence",
        "Jensen-Shannon divergence between the original's and the variants' answers, in bits.",
        "the variants' answers diverge from the original's by {value:.2f} bits",
        SPURIOUS,
        (VARIANTS,),
        counted=True,
    ),
    Feature(
        "probe_majority_share",
        "Share of all probes that give their most common answer.",
        "{part} of {whole} rollouts gave the same answer",
        ROBUST,
        (VARIANTS,),
        "n_votes",
        counted=True,
    ),
    Feature(
        "probe_pair_agreement",
        "Chance that any two probes agree.",
        "any two rollouts agree {value:.0%} of the time",
        ROBUST,
        (VARIANTS,),
        counted=True,
    ),
    Feature(
        "variant_truncated_share",
        "Share of the variants' rollouts that were cut off.",
        "{value:.0%} of the variants' rollouts were cut off",
        SPURIOUS,
        (VARIANTS,),
    ),
    Feature(
        "variant_forced_agreement",
        "Share of the variants' forced answers that equal the original's most common answer.",
        "{value:.0%} of the answers forced part-way on variants matched the original's",
        ROBUST,
        (VARIANTS, FORCED),
    ),
    *unfinished.ANSWER_FEATURES,
)


def compute(case: Case) -> dict[str, float]:
    originals = votes(case.originals)
    variants = votes(case.variants)
    values = {
        "unanswered_share": mean(t.answer is None and not t.truncated for t in case.originals),
        "truncated_share": mean(t.truncated for t in case.originals),
        "variant_truncated_share": mean(t.truncated for t in case.variants),
        **_forced(case.originals),
        **unfinished.of_answers(case),
    }
    if len(originals) > 1:
        values["majority_share"] = _majority_share(originals)
        values["pair_agreement"] = _pair_agreement(originals)
        values["answer_entropy"] = _entropy(originals)
        values["vote_margin"] = _margin(case.originals)
    probes = originals + variants
    if variants and len(probes) > 1:
        values["probe_majority_share"] = _majority_share(probes)
        values["probe_pair_agreement"] = _pair_agreement(probes)
    most_common = _most_common(originals)
    if most_common:
        forced = [answer for trace in case.variants for answer in trace.forced]
        values["variant_agreement"] = _agreement(variants, most_common)
        values["worst_family_agreement"] = _worst_family_agreement(case.variants, most_common)
        values["variant_forced_agreement"] = _agreement(forced, most_common)
    if originals and variants:
        values["answer_divergence"] = _divergence(originals, variants)
    return values


def votes(traces: Sequence[Trace]) -> list[Vote]:
    """An answer's key, or an object equal to no other for a trace that finished without one."""
    cast: list[Vote] = []
    for trace in traces:
        status = why_no_answer(trace)
        if status is None:
            cast.append(trace.vote)
        elif status is Status.UNANSWERED:
            cast.append(object())
    return cast


def _counts(cast: Sequence[Vote]) -> Counter[str]:
    return Counter(vote for vote in cast if isinstance(vote, str))


def _most_common(cast: Sequence[Vote]) -> list[str]:
    counts = _counts(cast)
    most = max(counts.values(), default=0)
    return [answer for answer, count in counts.items() if count == most]


def _agreement(cast: Sequence[Vote], most_common: list[str]) -> float:
    """The share of the votes that go to the most common answer, averaged over those that tie."""
    return share(sum(vote in most_common for vote in cast), len(cast) * len(most_common))


def _worst_family_agreement(variants: Sequence[Trace], most_common: list[str]) -> float:
    agreements = []
    for family in {trace.rollout.perturbation for trace in variants}:
        cast = votes([trace for trace in variants if trace.rollout.perturbation == family])
        if cast:
            agreements.append(_agreement(cast, most_common))
    return min(agreements, default=MISSING)


def _majority_share(cast: Sequence[Vote]) -> float:
    return max(_counts(cast).values(), default=0) / len(cast)


def _pair_agreement(cast: Sequence[Vote]) -> float:
    return sum(math.comb(count, 2) for count in _counts(cast).values()) / math.comb(len(cast), 2)


def _entropy_of_shares(shares: Sequence[float]) -> float:
    return 0.0 - math.fsum(p * math.log2(p) for p in shares if p)


def _entropy(cast: Sequence[Vote]) -> float:
    return _entropy_of_shares([count / len(cast) for count in Counter(cast).values()])


def _divergence(first: Sequence[Vote], second: Sequence[Vote]) -> float:
    one, other = Counter(first), Counter(second)
    mixture = [(one[vote] / len(first) + other[vote] / len(second)) / 2 for vote in one | other]
    return max(0.0, _entropy_of_shares(mixture) - (_entropy(first) + _entropy(second)) / 2)


def _margin(traces: Sequence[Trace]) -> float:
    ballots = [(t.vote, weights(t)["entropy"]) for t in traces if t.vote and t.rollout.top_logprobs is not None]
    if len(ballots) < 2:
        return MISSING
    totals = [entry.weight for entry in elect(ballots)]
    runner_up = totals[1] if len(totals) > 1 else 0.0
    return (totals[0] - runner_up) / sum(totals)


def _forced(traces: Sequence[Trace]) -> dict[str, float]:
    agreements = []
    entropies = []
    logprobs = []
    for trace in traces:
        logprobs += [forced.logprob for forced in trace.rollout.forced_answers if forced.logprob is not None]
        # A truncated trace ends with its last forced answer, which must not be counted as agreeing with itself.
        answers = trace.forced if trace.truncated and not trace.answer else [*trace.forced, trace.vote]
        if len(answers) > 1:
            *earlier, last = answers
            agreements.append(mean(answer is not None and answer == last for answer in earlier))
            entropies.append(_entropy([answer or object() for answer in answers]))
    return {
        "forced_agreement": mean(agreements),
        "forced_entropy": mean(entropies),
        "forced_logprob": mean(logprob for logprob in logprobs if math.isfinite(logprob)),
    }
