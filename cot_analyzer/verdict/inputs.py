"""Turns features into the trees' inputs: how far each is from its usual value, in standard deviations."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from cot_analyzer.featurize.declaration import FORCED, LOGPROBS, REPLAYS, VARIANTS
from cot_analyzer.featurize.extract import FEATURES
from cot_analyzer.records import CaseKey, Floats

References = Mapping[str, Mapping[str, float]]
"""By LLM, the usual value of each feature that differs between LLMs."""

LENGTH = "log_trace_chars"
WHOLE_LENGTH = "log_whole_tokens"
MIN_THINKING_TOKENS = 1000
# Traces half or twice as long as those seen in training are still of the same kind.
LENGTH_MARGIN = 0.7
MIN_REFERENCE_CASES = 10
# Deviations are squashed smoothly towards this many standard deviations, so no single feature decides alone.
MAX_DEVIATION = 4.0
THINKING_SHARE = "thinking_share"
THINKING, PLAIN, MIXED = "thinking", "plain", "mixed"

_COLUMN = {name: index for index, name in enumerate(FEATURES)}
_OF_VARIANTS = [VARIANTS in feature.needs for feature in FEATURES.values()]


@dataclass(frozen=True)
class TreeInput:
    """How one feature was distributed in training.

    `scale` is the spread within an LLM. `shortest` and `longest` bound the log lengths of the traces on which the
    feature was seen. Only classifiers of format 1 read `trust`.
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
    """The cases' inputs, as the trees see them.

    `deviations` has a column per input. `reliance` falls from 1 towards 0 outside the training range.
    """

    deviations: Floats
    reliance: Floats


def column_of(values: Floats, feature: str) -> Floats:
    return values[:, _COLUMN[feature]]


def has_variants(values: Floats) -> NDArray[np.bool_]:
    return np.asarray(~np.isnan(values[:, _OF_VARIANTS]).all(axis=1))


def is_cut_off(values: Floats) -> NDArray[np.bool_]:
    """Per case, whether a token cap stopped long thinking in at least half of the original's samples."""
    is_long = column_of(values, WHOLE_LENGTH) >= np.log(MIN_THINKING_TOKENS)
    return np.asarray((column_of(values, "truncated_share") >= 0.5) & is_long)


def kinds_of(values: Floats) -> list[str]:
    """Per case, the kind of LLM that it seems to come from. Those that think write many times as much.

    If only some rollouts show their thinking, nothing is usual, since a reply without it is not a short trace.
    """
    return [THINKING if share == 1 else MIXED if share > 0 else PLAIN for share in column_of(values, THINKING_SHARE)]


def deviations_from(inputs: Sequence[TreeInput], values: Floats, usual: Sequence[Mapping[str, float]]) -> Standardised:
    """How far each input lies from its usual value.

    `values` has a column per declared feature, and `usual` an entry per row.

    A feature that differs between LLMs is missing where its usual value is unknown.
    """
    deviations, reliance = np.ones((2, len(values), len(inputs)))
    for index, spec in enumerate(inputs):
        feature = FEATURES[spec.feature]
        centre = np.array([own.get(spec.feature, np.nan) for own in usual]) if feature.per_llm else spec.centre
        deviations[:, index] = squash((column_of(values, spec.feature) - centre) / spec.scale)
        if {LOGPROBS, FORCED, REPLAYS} & set(feature.needs) and not feature.for_unfinished:
            reliance[:, index] = np.exp(-beyond_trained_lengths(spec, values))
    return Standardised(deviations, reliance)


def squash(deviations: Floats) -> Floats:
    return MAX_DEVIATION * np.tanh(deviations / MAX_DEVIATION)


def beyond_trained_lengths(spec: TreeInput, values: Floats) -> Floats:
    return beyond(column_of(values, LENGTH), spec.shortest - LENGTH_MARGIN, spec.longest + LENGTH_MARGIN)


def beyond(values: Floats, low: float, high: float) -> Floats:
    return np.nan_to_num(np.maximum(np.maximum(low - values, values - high), 0))


def fit_reference(values: Floats, min_cases: int = MIN_REFERENCE_CASES) -> dict[str, float]:
    """An LLM's usual values, from the features of its cases. No label is needed.

    Agreement has none, since it means the same on any LLM.
    """
    columns = {name: column_of(values, name) for name, feature in FEATURES.items() if feature.per_llm}
    known = {name: column[~np.isnan(column)] for name, column in columns.items()}
    return {name: float(column.mean()) for name, column in known.items() if len(column) >= min_cases}


def fit_kinds(values: Floats, llms: NDArray[np.str_]) -> References:
    """What stands in for an unknown LLM's usual values: their median over the LLMs of its kind, or else over all."""
    kinds = np.array(kinds_of(values))
    per_llm = {
        kind: [fit_reference(values[(llms == llm) & (kinds == kind)], 1) for llm in np.unique(llms[kinds == kind])]
        for kind in (THINKING, PLAIN)
    }
    overall = _medians(per_llm[THINKING] + per_llm[PLAIN])
    return {kind: overall | _medians(references) for kind, references in per_llm.items()}


def _medians(references: Sequence[Mapping[str, float]]) -> dict[str, float]:
    columns = {name: [usual[name] for usual in references if name in usual] for name in FEATURES}
    return {name: float(np.median(column)) for name, column in columns.items() if column}


def fit_input(feature: str, values: Floats, references: Sequence[Mapping[str, float]]) -> TreeInput | None:
    """How a feature is distributed; None for one that hardly ever differs from one value."""
    raw = column_of(values, feature)
    present = ~np.isnan(raw)
    seen = raw[present]
    if len(seen) < 2 or (seen != np.median(seen)).sum() < max(2, len(seen) // 100):
        return None
    centre = float(seen.mean())
    usual = np.array([reference.get(feature, centre) for reference in references])[present]
    scale = float(np.sqrt(((seen - usual) ** 2).mean()))
    if scale < 1e-9:
        return None
    lengths = column_of(values, LENGTH)[present]
    lengths = lengths[~np.isnan(lengths)]
    shortest, longest = (float(lengths.min()), float(lengths.max())) if len(lengths) else (0.0, 100.0)
    return TreeInput(feature, centre, scale, 1.0, float(seen.min()), float(seen.max()), shortest, longest)


def feature_matrix(rows: Sequence[dict[str, float]]) -> Floats:
    return np.array([[row.get(name, np.nan) for name in FEATURES] for row in rows], dtype=np.float64)


def reference_key(key: CaseKey) -> str:
    """An LLM's key among a classifier's references. At another effort it behaves as another LLM."""
    return f"{key.model_id} ({key.reasoning_effort})"
