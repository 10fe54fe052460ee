"""The part of drift that follows numbers: do two traces reach the same values, in the same order?

Numbers mean the same in every language and wording, and need no embedder.
"""

import math
from collections.abc import Sequence
from difflib import SequenceMatcher
from itertools import combinations, product
from typing import NamedTuple

from cot_analyzer.featurize.declaration import MISSING, ROBUST, SAMPLES, SPURIOUS, VARIANTS, Feature, mean
from cot_analyzer.traces.case import Case
from cot_analyzer.traces.trace import Trace

MAX_VALUES = 200

FEATURES = (
    Feature(
        "sample_value_order",
        "Share of their first 200 distinct computed values that two samples of the original reach in the same order.",
        "two {samples} reach {value:.0%} of their intermediate results in the same order",
        ROBUST,
        (SAMPLES,),
        per_llm=True,
    ),
    Feature(
        "value_order",
        "The same between the original and a variant.",
        "a variant and the original reach {value:.0%} of their intermediate results in the same order",
        ROBUST,
        (VARIANTS,),
        per_llm=True,
    ),
    Feature(
        "value_order_shift",
        "`value_order` minus `sample_value_order`.",
        "the variants' share of the original's intermediate results, beside a second sample's,",
        ROBUST,
        (VARIANTS, SAMPLES),
    ),
    Feature(
        "log_stray_numbers",
        "Natural log of one plus the new numbers that only one of the original and a variant writes.",
        "a variant's reasoning and the original's differ in about {expm1:,.0f} number{expm1_s}",
        SPURIOUS,
        (VARIANTS,),
        per_llm=True,
    ),
    Feature(
        "stray_numbers_shift",
        "`log_stray_numbers` minus the same between two samples of the original.",
        "a variant's numbers stray {exp:.1f} times as far from the original's as a second sample's do",
        SPURIOUS,
        (VARIANTS, SAMPLES),
    ),
)


class _Numbers(NamedTuple):
    """A trace's distinct computed `values` in order, and the `numbers` in it that the problem does not give."""

    values: list[str]
    numbers: set[str]


def compute(
    case: Case, samples: Sequence[Trace], originals: Sequence[Trace], variants: Sequence[Trace]
) -> dict[str, float]:
    """The features of computed values. `samples` are compared with each other, and `originals` with `variants`."""
    numbers = {trace: _numbers_of(case, trace) for trace in {*samples, *originals, *variants}}
    sample_pairs = [(numbers[one], numbers[other]) for one, other in combinations(samples, 2)]
    within = [(numbers[one], numbers[other]) for one, other in combinations(originals, 2)]
    across = [(numbers[one], numbers[other]) for one, other in product(originals, variants)]
    order = mean(_order_similarity(*pair) for pair in across)
    unshared = mean(_log_unshared(*pair) for pair in across)
    return {
        "sample_value_order": mean(_order_similarity(*pair) for pair in sample_pairs),
        "value_order": order,
        "value_order_shift": order - mean(_order_similarity(*pair) for pair in within),
        "log_stray_numbers": unshared,
        "stray_numbers_shift": unshared - mean(_log_unshared(*pair) for pair in within),
    }


def _numbers_of(case: Case, trace: Trace) -> _Numbers:
    distinct = list(dict.fromkeys(trace.step_values))
    return _Numbers(values=distinct[:MAX_VALUES], numbers=case.new_numbers(trace))


def _order_similarity(one: _Numbers, other: _Numbers) -> float:
    """How alike two orders are, by Ratcliff and Obershelp's similarity."""
    if not one.values and not other.values:
        return MISSING
    return SequenceMatcher(None, one.values, other.values, autojunk=False).ratio()


def _log_unshared(one: _Numbers, other: _Numbers) -> float:
    return math.log1p(len(one.numbers ^ other.numbers))
