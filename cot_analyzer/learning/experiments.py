"""Harder tests of the learner than cross-validation. None trains on a problem that it is tested on."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial

import numpy as np
from numpy.typing import NDArray

from cot_analyzer.featurize.extract import GROUP_OF, GROUPS
from cot_analyzer.learning.dataset import Dataset
from cot_analyzer.learning.fit import Learner
from cot_analyzer.learning.inputs import fit_reference
from cot_analyzer.learning.validation import Prediction, Splits, cross_validate, fit_or_none, predict

SHUFFLES = 3
Outcomes = dict[str, Prediction]


def experiments(data: Dataset, learner: Learner, splits: Splits) -> Iterator[Callable[[], Outcomes]]:
    """Each is a piece of work that gives named predictions. Those that the data cannot support are left out."""
    present = {GROUP_OF[name] for name in learner.features if not np.isnan(data.column(name)).all()}
    if len(present) > 1:
        yield from (partial(_without, group, data, learner, splits) for group in GROUPS if group in present)
    for word, units in (("corpus", data.sources), ("LLM", data.llms)):
        if len(set(units)) > 1:
            yield partial(_left_out, word, units, data, learner, splits)


def _without(group: str, data: Dataset, learner: Learner, splits: Splits) -> Outcomes:
    others = [name for name in learner.features if GROUP_OF[name] != group]
    return {f"without {group}": cross_validate(data, replace(learner, features=others), splits)}


def _left_out(word: str, units: NDArray[np.str_], data: Dataset, learner: Learner, splits: Splits) -> Outcomes:
    """With and without `calibrate`, which sees the left-out LLMs' other problems but none of their labels."""
    plain, calibrated = np.full((2, len(data)), np.nan)
    for unit in set(units):
        for train, test in splits:
            test, unlabelled = test[units[test] == unit], data.take(train[units[train] == unit])
            if len(test):
                model = fit_or_none(data.take(train[units[train] != unit]), learner)
                usual = {llm: fit_reference(unlabelled.values[unlabelled.llms == llm]) for llm in set(unlabelled.llms)}
                plain[test] = predict(model, data.take(test))
                calibrated[test] = predict(model and model.with_references(usual), data.take(test))
    return {
        f"{word} left out": Prediction(plain, plain),
        f"{word} left out, calibrated": Prediction(calibrated, calibrated),
    }


def shuffled(data: Dataset, seed: int) -> Dataset:
    """Labels shuffled within each LLM, so that nothing is left to learn."""
    robust, rng = data.robust.copy(), np.random.default_rng(seed % 2**32)
    for llm in sorted(set(data.llms)):
        robust[data.llms == llm] = rng.permutation(robust[data.llms == llm])
    return replace(data, robust=robust)
