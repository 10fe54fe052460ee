"""Fits the classifier: a sparse, sign-constrained linear score, then small monotone LightGBM trees on top of it."""

from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, field, replace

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
MAX_SLOPE = 3.0
# The evidence that a user may lack, and the share of a case's weight that is trained without it.
_MASKS: dict[tuple[str, ...], float] = {
    (): 0.7,
    (LOGPROBS, FORCED): 0.1,
    (VARIANTS,): 0.1,
    (VARIANTS, SAMPLES, FORCED): 0.1,
}
UNKNOWN_LLM_SHARE = 0.25
# Log odds per unit with which the linear score starts: the plain sum, and signals that proved their worth beside it.
_SIGNALS = {
    "majority_share": 2.0,
    "log_trace_chars": -1.0,
    "log_problem_chars": -1.0,
    "log_ambiguity": -0.3,
    "five_part_score": -2.0,
    "entropy_at_digits": -4.0,
    "calm_run_share": 2.0,
}
MIN_RIDGE = 10.0
# In log odds per standard deviation.
MIN_WEIGHT = 0.025
START = _SIGNALS | {f"probe_{name}": weight for name, weight in _SIGNALS.items()}


@dataclass(frozen=True)
class Learner:
    """A weight is pulled towards `start` by `ridge` per case.

    A feature without a start enters only if its correlation with what is unexplained exceeds `entry`
    standard errors, or twice that if its direction is unknown.
    """

    features: Collection[str] = tuple(FEATURES)
    start: Mapping[str, float] = field(default_factory=lambda: START)
    ridge: float = 0.125
    entry: float = 1.0
    rounds: int = 30
    learning_rate: float = 0.02
    leaves: int = 3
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

    LLMs with one class only are balanced among themselves, and weigh nothing if they all have the same.
    """
    mixed = [llm for llm in set(data.llms) if len(set(data.robust[data.llms == llm])) == 2]
    strata = np.where(np.isin(data.llms, mixed), data.llms, "")
    weights = np.zeros(len(data))
    for stratum in set(strata):
        members = strata == stratum
        robust = data.robust[members].mean()
        weights[members] = 2 * np.where(data.robust[members], 1 - robust, robust)
    return weights


def fit(data: Dataset, learner: Learner) -> Classifier:
    """Calibrated on predictions for held-out problems, for equal numbers of robust and spurious cases."""
    model = _fit_once(data, learner)
    if model is None:
        raise UserError(
            f"LightGBM found no split in {len(data)} cases: the features hardly vary, or do not differ between "
            "the classes in the expected directions. "
            "Label more cases, or compute more feature groups."
        )
    held_out = np.zeros(len(data))
    for train, test in folds(data, CALIBRATION_FOLDS, learner.seed):
        if inner := _fit_once(data.take(train), replace(learner, bags=1)):
            held_out[test] = inner.assess(data.values[test], data.llms[test].tolist()).log_odds
    one = np.ones(1)
    slope = _logistic(held_out[:, None], data.robust, balanced_weights(data), one, one, 0 * one)[0]
    return replace(model, slope=float(np.clip(slope, 0.05, MAX_SLOPE)))


def _logistic(
    inputs: Floats, target: NDArray[np.bool_], weights: Floats, start: Floats, ridge: Floats, lasso: Floats
) -> Floats:
    """Elastic-net logistic regression with coefficients of 0 or more, pulled towards `start`."""

    def loss(coefficients: Floats) -> tuple[float, Floats]:
        score, pull = inputs @ coefficients, ridge * (coefficients - start)
        value = weights @ (np.logaddexp(0, score) - target * score) + pull @ (coefficients - start) / 2
        return float(value + lasso @ coefficients), inputs.T @ (weights * (expit(score) - target)) + pull + lasso

    return np.asarray(minimize(loss, start, jac=True, method="L-BFGS-B", bounds=[(0, None)] * len(start), tol=1e-12).x)


def _fit_once(data: Dataset, learner: Learner) -> Classifier | None:
    """None if no tree has a split."""
    references = {llm: fit_reference(data.values[data.llms == llm]) for llm in sorted(set(data.llms.tolist()))}
    per_case = [references[llm] for llm in data.llms]
    inputs = [spec for name in learner.features if (spec := fit_input(name, data.values, per_case))]
    if not inputs:
        return None
    matrix, target, weights = _views(inputs, data, per_case)
    linear, intercept = _linear(inputs, np.nan_to_num(matrix), target, weights, learner)
    # What earns nothing is dropped, so that scoring does not pay for it.
    if len(kept := np.flatnonzero(np.abs(linear) >= MIN_WEIGHT)):
        inputs = [inputs[index] for index in kept]
        matrix, _, _ = _views(inputs, data, per_case)
        linear, intercept = _linear(inputs, np.nan_to_num(matrix), target, weights, learner)
    # Sized to the data: with LightGBM's default of 20 rows per leaf, 40 cases would give no split.
    cases_per_leaf = max(2, min(len(data) // 8, 30))
    parameters = {
        "objective": "binary",
        "learning_rate": learner.learning_rate,
        "num_leaves": learner.leaves,
        "min_data_in_leaf": cases_per_leaf * len(target) // len(data),
        "min_data_in_bin": 1,
        "max_bin": 31,
        "lambda_l2": 10.0,
        "feature_fraction": 0.5,
        "monotone_constraints": [
            FEATURES[s.feature].direction or int(np.sign(w)) for s, w in zip(inputs, linear, strict=True)
        ],
        "feature_pre_filter": False,
        "deterministic": True,
        "force_col_wise": True,
        "num_threads": 1,
        "verbosity": -1,
    }
    # Missing evidence is usual evidence to the trees, or they would learn which corpus lacks what.
    matrix = np.nan_to_num(matrix)
    table = lightgbm.Dataset(matrix, target, weight=weights, init_score=matrix @ linear + intercept, params=parameters)
    trees = []
    for bag in range(learner.bags):
        seeded = parameters | {"feature_fraction_seed": learner.seed % 2**20 + bag}
        roots = [
            tree["tree_structure"] for tree in lightgbm.train(seeded, table, learner.rounds).dump_model()["tree_info"]
        ]
        trees += [Tree.from_lightgbm(root, 1 / learner.bags) for root in roots if "split_feature" in root]
    if not trees:
        return None
    return Classifier(inputs, linear.tolist(), intercept, trees, {}).with_references(references)


def _linear(
    inputs: list[Input], matrix: Floats, target: NDArray[np.bool_], weights: Floats, learner: Learner
) -> tuple[Floats, float]:
    """A feature of unknown direction, and the intercept, enter once with each sign."""
    design = np.column_stack([matrix, np.ones(len(matrix))])
    errors = np.sqrt(weights @ design**2) / 2
    ridge = max(MIN_RIDGE, learner.ridge * len(target) / (2 * len(_MASKS)))
    terms = [(len(inputs), sign, 0.0, 1.0, 0.0) for sign in (1, -1)]
    for index, spec in enumerate(inputs):
        direction, start = FEATURES[spec.feature].direction, abs(learner.start.get(spec.feature, 0)) * spec.scale
        lasso = 0 if start else learner.entry * errors[index] * (1 if direction else 2)
        terms += [(index, sign, start, ridge, lasso) for sign in ([direction] if direction else [1, -1])]
    columns, signs, *penalties = map(np.array, zip(*terms, strict=True))
    sizes = _logistic(design[:, columns] * signs, target, weights, *penalties)
    # Rounded, so that the last bits of an embedding cannot change a saved model.
    coefficients = np.bincount(columns, sizes * signs).astype(np.float64).round(3) + 0.0
    return coefficients[:-1], float(coefficients[-1])


def _views(
    inputs: list[Input], data: Dataset, references: list[dict[str, float]]
) -> tuple[Floats, NDArray[np.bool_], Floats]:
    """The cases again and again, as users with less evidence would bring them, with their labels and weights."""
    blocks, shares = [], []
    for lacking, share in _MASKS.items():
        hidden = [not set(lacking).isdisjoint(feature.needs) for feature in FEATURES.values()]
        for known, part in ((references, 1 - UNKNOWN_LLM_SHARE), ([{}] * len(data), UNKNOWN_LLM_SHARE)):
            blocks.append(standardise(inputs, np.where(hidden, np.nan, data.values), known).deviations)
            shares.append(part * share)
    return np.vstack(blocks), np.tile(data.robust, len(shares)), np.outer(shares, balanced_weights(data)).ravel()
