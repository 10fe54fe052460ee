"""The inputs of classifiers of format 1, whose log odds are a linear score plus trees. They are no longer trained."""

from collections.abc import Mapping, Sequence

import numpy as np

from cot_analyzer.featurize.declaration import FORCED, LOGPROBS
from cot_analyzer.featurize.extract import FEATURES
from cot_analyzer.records import Floats
from cot_analyzer.verdict.inputs import Standardised, TreeInput, beyond, beyond_trained_lengths, column_of, squash


def standardise(inputs: Sequence[TreeInput], values: Floats, references: Sequence[Mapping[str, float]]) -> Standardised:
    """The inputs of a classifier of format 1.

    For an LLM without a reference, only the share `trust` of a deviation from `centre` is put down to the case.
    """
    deviations, reliance = np.empty((2, len(values), len(inputs)))
    names = {spec.feature for spec in inputs}
    for index, spec in enumerate(inputs):
        raw, pooled = column_of(values, spec.feature), f"probe_{spec.feature}"
        if pooled in names:
            # The same measure over all probes says it better, and it must not count twice.
            raw = np.where(np.isnan(column_of(values, pooled)), raw, np.nan)
        usual = np.array([reference.get(spec.feature, np.nan) for reference in references])
        known = ~np.isnan(usual)
        deviations[:, index] = squash(np.where(known, raw - usual, (raw - spec.centre) * spec.trust) / spec.scale)
        # A factor of e beyond the trained lengths, or a whole range beyond the trained values, leaves 37%.
        feature = FEATURES[spec.feature]
        tied_to_length = feature.per_llm or not {LOGPROBS, FORCED}.isdisjoint(feature.needs)
        far_in_value = np.where(known, 0, beyond(raw, spec.low, spec.high) / max(spec.high - spec.low, 1e-9))
        reliance[:, index] = np.exp(-(tied_to_length * beyond_trained_lengths(spec, values) + far_in_value))
    return Standardised(deviations, reliance)
