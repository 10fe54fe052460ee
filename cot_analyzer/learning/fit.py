"""Fits the classifier: a sign-constrained linear score, then small monotone LightGBM trees on top of it."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass, replace

import lightgbm
import numpy as np
from numpy.typing import NDArray
from scipy.optimize import minimize
from scipy.special import expit
from sklearn.model_selection import StratifiedGroupKFold

from cot_analyzer.errors import UserError
from cot_analyzer.featurize.declaration import FORCED, LOGPROBS, SAMPLES, VARIANTS
from cot_analyzer.featurize.extract import FEATURES
from cot_analyzer.learning.classifier import Classifier
from cot_analyzer.learning.dataset import Dataset
from cot_analyzer.learning.forest import Tree
from cot_analyzer.learning.inputs import Input, fit_input, fit_reference, standardise
from cot_analyzer.records import Floats

Rows = NDArray[np.int64]
FOLDS = 5
CALIBRATION_FOLDS = 4
# The evidence that a user may lack, and the share of a case's weight that is trained without it.
_MASKS: dict[tuple[str, ...], float] = {
    (): 0.55,
    (LOGPROBS, FORCED): 0.15,
    (VARIANTS,): 0.15,
    (VARIANTS, SAMPLES, FORCED): 0.15,
}
UNKNOWN_LLM_SHARE = 0.25


@dataclass(frozen=True)
class Learner:
    """`ridge` is the precision of the prior on each linear weight."""

    features: Collection[str] = tuple(FEATURES)
    ridge: float = 100.0
    undirected_ridge: float = 1000.0
    rounds: int = 40
    learning_rate: float = 0.03
    leaves: int = 4
    bags: int = 3
    seed: int = 0


def folds(data: Dataset, count: int, seed: int) -> Iterator[tuple[Rows, Rows]]:
    """(train, test) rows. A problem is never on both sides, and training always has both classes."""
    count = min(count, *(len(set(data.groups[data.robust == label])) for label in (True, False)))
    if count < 2:
        return
    splitter = StratifiedGroupKFold(count, shuffle=True, random_state=seed % 2**32)
    for train, test in splitter.split(data.values, data.robust, data.groups):
        if len(test) and len(set(data.robust[train])) == 2:
            yield train, test


def balanced_weights(data: Dataset) -> Floats:
    """Each LLM's two classes weigh the same, so knowing which LLM is stronger earns nothing.

    An LLM with one class only is balanced against the others of its kind, if they supply the other class.
    """
    mixed = [llm for llm in set(data.llms) if len(set(data.robust[data.llms == llm])) == 2]
    strata = np.where(np.isin(data.llms, mixed), data.llms, "")
    weights = np.zeros(len(data))
    for stratum in set(strata):
        members = strata == stratum
        robust = data.robust[members].mean()
        # The harmonic mean of the class sizes is what the stratum's comparisons are worth.
        weights[members] = 2 * np.where(data.robust[members], 1 - robust, robust)
    return weights


def fit(data: Dataset, learner: Learner) -> Classifier:
    """Calibrated on predictions for held-out problems, for equal numbers of robust and spurious cases."""
    held_out = np.zeros(len(data))
    for train, test in folds(data, CALIBRATION_FOLDS, learner.seed):
        if model := _fit_once(data.take(train), replace(learner, bags=1)):
            held_out[test] = model.assess(data.values[test], data.llms[test].tolist()).log_odds
    model = _fit_once(data, learner)
    if model is None:
        raise UserError(
            f"LightGBM found no split in {len(data)} cases: the features hardly vary or are missing. "
            "Label more cases, or compute more feature groups."
        )
    slope = logistic(held_out[:, None], data.robust, balanced_weights(data), np.ones(1), [(0.05, 3)], towards=1)[0]
    return replace(model, slope=float(slope))


def logistic(
    inputs: Floats,
    target: NDArray[np.bool_] | Floats,
    weights: Floats,
    ridge: Floats,
    bounds: list[tuple[float | None, float | None]],
    towards: float = 0.0,
) -> Floats:
    """Ridge logistic regression with bounds on the coefficients, which scikit-learn's lacks."""

    def loss(coefficients: Floats) -> tuple[float, Floats]:
        score, pull = inputs @ coefficients, ridge * (coefficients - towards)
        value = weights @ (np.logaddexp(0, score) - target * score) + pull @ (coefficients - towards) / 2
        return float(value), inputs.T @ (weights * (expit(score) - target)) + pull

    start = np.full(inputs.shape[1], towards)
    return np.asarray(minimize(loss, start, jac=True, method="L-BFGS-B", bounds=bounds, tol=1e-12).x)


def _fit_once(data: Dataset, learner: Learner) -> Classifier | None:
    """None if no tree has a split."""
    references = {llm: fit_reference(data.values[data.llms == llm]) for llm in sorted(set(data.llms.tolist()))}
    per_case = [references[llm] for llm in data.llms]
    inputs = [spec for name in learner.features if (spec := fit_input(name, data.values, per_case))]
    if not inputs:
        return None
    matrix, shares = _views(inputs, data, per_case)
    target, weights = np.tile(data.robust, len(shares)), np.outer(shares, balanced_weights(data)).ravel()
    directions = [FEATURES[spec.feature].direction for spec in inputs]
    bounds = [(0.0 if sign > 0 else None, 0.0 if sign < 0 else None) for sign in directions]
    ridge = np.array([learner.ridge if sign else learner.undirected_ridge for sign in directions] + [1.0])
    design = np.column_stack([np.nan_to_num(matrix), np.ones(len(matrix))])
    linear = logistic(design, target, weights, ridge, [*bounds, (None, None)])
    # Sized to the data: with LightGBM's default of 20 rows per leaf, 40 cases would give no split.
    cases_per_leaf = max(2, min(len(data) // 8, 30))
    parameters = {
        "objective": "binary",
        "learning_rate": learner.learning_rate,
        "num_leaves": learner.leaves,
        "min_data_in_leaf": cases_per_leaf * len(shares) // 2,
        "min_data_in_bin": 1,
        "max_bin": 31,
        "lambda_l2": 10.0,
        "feature_fraction": 0.4,
        "monotone_constraints": directions,
        "feature_pre_filter": False,
        "deterministic": True,
        "force_col_wise": True,
        "num_threads": 1,
        "verbosity": -1,
    }
    table = lightgbm.Dataset(matrix, target, weight=weights, init_score=design @ linear, params=parameters)
    trees = []
    for bag in range(learner.bags):
        booster = lightgbm.train(
            parameters | {"feature_fraction_seed": learner.seed % 2**20 + bag}, table, learner.rounds
        )
        roots = [info["tree_structure"] for info in booster.dump_model()["tree_info"]]
        trees += [Tree.from_lightgbm(root, 1 / learner.bags) for root in roots if "split_feature" in root]
    if not trees:
        return None
    references = {llm: usual for llm, usual in references.items() if usual}
    return Classifier(inputs, linear[:-1].tolist(), float(linear[-1]), trees, references)


def _views(inputs: list[Input], data: Dataset, references: list[dict[str, float]]) -> tuple[Floats, list[float]]:
    """The cases again and again, as users with less evidence would bring them, and each copy's share of weight."""
    blocks, shares = [], []
    for known, part in ((references, 1 - UNKNOWN_LLM_SHARE), ([{}] * len(data), UNKNOWN_LLM_SHARE)):
        deviations = standardise(inputs, data.values, known).deviations
        for lacking, share in _MASKS.items():
            hidden = [not set(lacking).isdisjoint(FEATURES[spec.feature].needs) for spec in inputs]
            blocks.append(np.where(hidden, np.nan, deviations))
            shares.append(part * share)
    return np.vstack(blocks), shares
