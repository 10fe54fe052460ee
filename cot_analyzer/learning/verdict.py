"""A probability, its main reasons and its caveats, for one case."""

from collections.abc import Mapping
from itertools import islice
from typing import NamedTuple

import numpy as np

from cot_analyzer.featurize.case import Case
from cot_analyzer.featurize.extract import FEATURES, GROUP_OF, describe_evidence
from cot_analyzer.featurize.measurement import Measurement
from cot_analyzer.learning.classifier import Classifier
from cot_analyzer.learning.dataset import feature_matrix, llm_name
from cot_analyzer.records import CaseKey, Floats

CASES_AT_ONCE = 500
MAX_REASONS = 3
MIN_REASON_LOG_ODDS = 0.01
OUT_OF_RANGE_RELIANCE = 0.7


class Verdict(NamedTuple):
    p_robust: float
    is_robust: bool
    reasons: str
    evidence: str


def judge(model: Classifier, case: Case, values: dict[str, float], prior: float = 0.5) -> Verdict:
    """Depends on this case and the model only."""
    return judge_all(model, {case.key: Measurement(values, describe_evidence(case), None)}, prior)[0]


def judge_all(model: Classifier, measured: Mapping[CaseKey, Measurement], prior: float = 0.5) -> list[Verdict]:
    """Each as if it were alone."""
    verdicts: list[Verdict] = []
    cases = ((llm_name(key), each) for key, each in measured.items())
    while batch := list(islice(cases, CASES_AT_ONCE)):
        found = model.assess(feature_matrix([each.values for _, each in batch]), [llm for llm, _ in batch])
        rows = zip(batch, found.probability(prior).tolist(), found.contributions, found.reliance, strict=True)
        verdicts += [_verdict(model, *case, *row) for case, *row in rows]
    return verdicts


def _verdict(
    model: Classifier, llm: str, measured: Measurement, p_robust: float, contributions: Floats, reliance: Floats
) -> Verdict:
    names = [spec.feature for spec in model.inputs]
    present = ~np.isnan(reliance)
    notes = [measured.evidence]
    if measured.values["n_with_logprobs"] and "entropy" not in model.groups:
        notes.append("this classifier does not use logprobs")
    if llm not in model.references:
        notes.append("no reference values for this LLM")
    elif llm in model.assumed:
        notes.append("reference values for this LLM are assumed, not measured")
    distant = present & (reliance < OUT_OF_RANGE_RELIANCE)
    if groups := dict.fromkeys(GROUP_OF[name] for name, far in zip(names, distant, strict=True) if far):
        notes.append(f"outside the training range, and relied on less: {', '.join(groups)}")
    reasons = _reasons(model, contributions * present, measured.values, p_robust >= 0.5)
    return Verdict(p_robust, p_robust >= 0.5, "; ".join(reasons), "; ".join(notes))


def _reasons(model: Classifier, contributions: Floats, values: dict[str, float], robust: bool) -> list[str]:
    """The groups that moved the verdict most, each through its strongest feature.

    Features of one group largely say the same thing, so the three strongest overall would be one reason thrice.
    """
    names = [spec.feature for spec in model.inputs]
    groups: dict[str, list[int]] = {}
    for index, name in enumerate(names):
        groups.setdefault(GROUP_OF[name], []).append(index)
    totals = {group: float(contributions[members].sum()) for group, members in groups.items()}
    ranked = sorted(totals, key=lambda group: -abs(totals[group]))[:MAX_REASONS]
    reasons = []
    for group in sorted(ranked, key=lambda group: (totals[group] > 0) != robust):
        if abs(total := totals[group]) >= MIN_REASON_LOG_ODDS:
            strongest = max(groups[group], key=lambda index: contributions[index] * total)
            feature = FEATURES[names[strongest]]
            higher = total * (feature.direction or model.weights[strongest]) > 0
            usual = f", {'more' if higher else 'less'} than usual" if feature.per_llm else ""
            side = "robust" if total > 0 else "spurious"
            reasons.append(f"{feature.describe(values[feature.name], values)}{usual} (points to {side})")
    return reasons or ["nothing in the evidence stands out"]
