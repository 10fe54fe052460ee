"""The reading list: problems that an LLM solves and that a family breaks."""

from fractions import Fraction
from typing import NamedTuple

from cot_analyzer.comparison.contrasts import Contrast
from cot_analyzer.comparison.effects import Condition, measure_for, paired
from cot_analyzer.training.labels import SPURIOUS_DROP
from cot_analyzer.verdict.witness import fisher


class Break(NamedTuple):
    """A problem that a family breaks.

    `hits` are right, or for agreement give the original's `answer`. `instead` is the commonest other answer.

    `variant`, `sample` and `problem` name a miss of the variant that misses most. `p_value` is Fisher's. It ranks the
    list and is no test, since the list was chosen by it.
    """

    model_id: str
    reasoning_effort: str
    problem_id: str
    perturbation: str
    variant: str
    sample: int
    measure: str
    original_hits: int
    original_tries: int
    perturbed_hits: int
    perturbed_tries: int
    drop: float
    p_value: float
    answer: str | None
    instead: str | None
    problem: str | None


def reading_list(conditions: dict[Condition, list[Contrast]], wanted: str | None) -> list[Break]:
    """The problems that a family breaks.

    More than half of the original's samples hit, and the family's rate is lower by 0.25. Strongest first.
    """
    found = []
    for contrasts in conditions.values():
        measure = measure_for(contrasts, wanted)
        for each in paired(contrasts, measure):
            rates = each.rates[measure]
            before, after = rates.original_count, rates.perturbed_count
            drop = Fraction(*before) - Fraction(*after)
            if 2 * before.hits > before.tries and drop >= SPURIOUS_DROP and rates.sample:
                p_value = fisher(after.tries - after.hits, after.tries, before.tries - before.hits, before.tries)
                figures = (*before, *after, float(drop), p_value)
                words = (rates.answer, rates.instead, rates.text)
                found.append(Break._make((*each.key, each.family, *rates.sample, measure, *figures, *words)))
    return sorted(found, key=lambda each: (each.p_value, -each.drop))
