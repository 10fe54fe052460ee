"""Turns features into the classifier's inputs: how far each is from its usual value, in standard deviations."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from cot_analyzer.featurize.declaration import FORCED, LOGPROBS
from cot_analyzer.featurize.extract import FEATURES, GROUP_OF
from cot_analyzer.records import Floats

References = Mapping[str, Mapping[str, float]]
"""By LLM, the usual value of each feature that differs between LLMs."""

LENGTH = "log_trace_chars"
# Traces half or twice as long as those seen in training are still of the same kind.
LENGTH_MARGIN = 0.7
MIN_REFERENCE_CASES = 10
OFTEN_CUT_SHARE = 0.25
# Deviations are squashed smoothly towards this many standard deviations, so no single feature decides alone.
MAX_DEVIATION = 4.0


@dataclass(frozen=True)
class Input:
    """How one feature was distributed in training.

    `scale` is the spread within an LLM. For an LLM without a reference, only the share `trust` of a deviation
    from `centre` is put down to the case, and the rest to the LLM. `shortest` and `longest` bound the log
    lengths of the traces on which the feature was seen.
    """

    feature: str
    centre: float
    scale: float
    trust: float
    low: float
    high: float
    shortest: float
    longest: float


class Standardised(NamedTuple):
    """`deviations` has a column per input. `reliance` falls from 1 towards 0 outside the training range."""

    deviations: Floats
    reliance: Floats


def column_of(values: Floats, feature: str) -> Floats:
    return values[:, list(FEATURES).index(feature)]


def standardise(inputs: Sequence[Input], values: Floats, references: Sequence[Mapping[str, float]]) -> Standardised:
    """`values` has a column per declared feature, and `references` an entry per row."""
    deviations, reliance = np.empty((2, len(values), len(inputs)))
    length, names = column_of(values, LENGTH), {spec.feature for spec in inputs}
    for index, spec in enumerate(inputs):
        raw = column_of(values, spec.feature)
        if (pooled := f"probe_{spec.feature}") in names:
            # The same measure over all probes says it better, and it must not count twice.
            raw = np.where(np.isnan(column_of(values, pooled)), raw, np.nan)
        usual = np.array([reference.get(spec.feature, np.nan) for reference in references])
        known = ~np.isnan(usual)
        deviation = np.where(known, raw - usual, (raw - spec.centre) * spec.trust) / spec.scale
        # A factor of e beyond the trained lengths, or a whole range beyond the trained values, leaves 37%.
        feature = FEATURES[spec.feature]
        tied_to_length = feature.per_llm or not {LOGPROBS, FORCED}.isdisjoint(feature.needs)
        beyond = tied_to_length * _beyond(length, spec.shortest - LENGTH_MARGIN, spec.longest + LENGTH_MARGIN)
        beyond = beyond + np.where(known, 0, _beyond(raw, spec.low, spec.high) / max(spec.high - spec.low, 1e-9))
        reliance[:, index] = np.exp(-beyond)
        deviations[:, index] = MAX_DEVIATION * np.tanh(deviation / MAX_DEVIATION)
    return Standardised(deviations, reliance)


def _beyond(values: Floats, low: float, high: float) -> Floats:
    return np.nan_to_num(np.maximum(np.maximum(low - values, values - high), 0))


def fit_reference(values: Floats) -> dict[str, float]:
    """An LLM's usual values, from the features of its cases. No label is needed.

    Agreement means the same on any LLM, unless many of its answers had to be forced from cut-off traces.
    """
    mostly_cut = np.nan_to_num(column_of(values, "truncated_share")).mean() > OFTEN_CUT_SHARE
    wanted = [n for n, feature in FEATURES.items() if feature.per_llm or (mostly_cut and GROUP_OF[n] == "stability")]
    columns = {name: column_of(values, name) for name in wanted}
    known = {name: column[~np.isnan(column)] for name, column in columns.items()}
    return {name: float(column.mean()) for name, column in known.items() if len(column) >= MIN_REFERENCE_CASES}


def fit_input(feature: str, values: Floats, references: Sequence[Mapping[str, float]]) -> Input | None:
    """None for a feature that hardly ever differs from one value."""
    present = ~np.isnan(raw := column_of(values, feature))
    seen = raw[present]
    if len(seen) < 2 or (seen != np.median(seen)).sum() < max(2, len(seen) // 100):
        return None
    centre = float(seen.mean())
    usual = np.array([reference.get(feature, centre) for reference in references])[present]
    within = float(((seen - usual) ** 2).mean())
    if within < 1e-18:
        return None
    # A few LLMs understate how much LLMs differ, so they are taken to differ at least as much as cases do.
    between = max(float(usual.var()), within) if FEATURES[feature].per_llm else 0.0
    lengths = column_of(values, LENGTH)[present]
    lengths = lengths[~np.isnan(lengths)]
    shortest, longest = (float(lengths.min()), float(lengths.max())) if len(lengths) else (0.0, 100.0)
    trust = within / (within + between)
    return Input(feature, centre, within**0.5, trust, float(seen.min()), float(seen.max()), shortest, longest)
