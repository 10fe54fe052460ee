"""Fits the classifier: small monotone LightGBM trees, boosted from the log odds that the counts of answers give."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, field, replace

import lightgbm
import numpy as np
from numpy.typing import NDArray
from sklearn.model_selection import StratifiedGroupKFold

from cot_analyzer.errors import UserError
from cot_analyzer.featurize.declaration import EMBEDDER, SPACY, VARIANTS, Feature
from cot_analyzer.featurize.extract import FEATURES
from cot_analyzer.records import Floats
from cot_analyzer.training.dataset import Dataset
from cot_analyzer.training.usual_values import MIN_REFERENCE_CASES, fit_input, fit_reference, fit_type_references
from cot_analyzer.verdict.classifier import Classifier
from cot_analyzer.verdict.forest import Tree
from cot_analyzer.verdict.inputs import References, TreeInput, deviations_from, has_variants

Rows = NDArray[np.int64]
FOLDS = 5
# The draws from a pool's case together weigh this much of a labelled case.
POOL_WEIGHT = 0.5
# The weight, in the forest for cases with variants, of a case that has none.
WITHOUT_VARIANTS_WEIGHT = 0.1
# Labels are noisy. From unclipped counts, the trees would spend themselves on the few that contradict sure ones.
MAX_START = 2.0
# The share of all gain that keeps a feature, and one that needs spaCy or an embedder, or has no declared direction.
MIN_GAIN_SHARE = 0.01
MIN_GAIN_SHARE_IF_COSTLY = 0.1


@dataclass(frozen=True)
class Learner:
    """The settings of training.

    By default the trees are offered every feature of whole traces that the counts do not cover.

    `references` are usual values that were measured elsewhere, and replace those of the training cases.
    """

    features: Collection[str] = tuple(name for name, f in FEATURES.items() if not (f.counted or f.for_unfinished))
    rounds: int = 300
    learning_rate: float = 0.04
    leaves: int = 4
    seed: int = 0
    references: References = field(default_factory=dict)


@dataclass(frozen=True)
class _Examples:
    """What a forest is grown on. `matrix` has a column per input."""

    inputs: Sequence[TreeInput]
    matrix: Floats
    robust: NDArray[np.bool_]
    start: Floats
    weights: Floats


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
    """A weight per case.

    Within a corpus, each LLM's two classes weigh the same, so knowing which LLM is stronger earns nothing.

    LLMs with one class only are balanced among themselves, and weigh nothing if they all have the same.
    """
    _, case, rows = np.unique(data.cases, return_inverse=True, return_counts=True)
    weights = np.where(data.drawn, POOL_WEIGHT, 1.0) / rows[case]
    strata = data.strata
    mixed = np.intersect1d(strata[data.robust], strata[~data.robust])
    strata = np.where(np.isin(strata, mixed), strata, -1)
    for stratum in np.unique(strata):
        members = strata == stratum
        robust = np.average(data.robust[members], weights=weights[members])
        weights[members] *= 2 * np.where(data.robust[members], 1 - robust, robust)
    return weights


def fit(data: Dataset, learner: Learner) -> Classifier:
    """Grows one forest for cases with variants and one for those without, since other signals matter in each."""
    start = data.counted.clip(-MAX_START, MAX_START)
    known = [llm for llm in np.unique(data.llms) if len(set(data.cases[data.llms == llm])) >= MIN_REFERENCE_CASES]
    references = {str(llm): fit_reference(data.values[data.llms == llm]) for llm in known}
    references |= {llm: references.get(llm, {}) | dict(usual) for llm, usual in learner.references.items()}
    model = Classifier(references=references, type_references=fit_type_references(data.values, data.llms))
    usual = model.usual_values(data.values, data.llms.tolist())
    fitted = (fit_input(name, data.values, usual) for name in learner.features)
    inputs = [spec for spec in fitted if spec]
    # Missing evidence is usual evidence to the trees, or they would learn which corpus lacks what.
    matrix = np.nan_to_num(deviations_from(inputs, data.values, usual).deviations)
    examples = _Examples(inputs, matrix, data.robust, start, balanced_weights(data))
    alone = [index for index, spec in enumerate(inputs) if VARIANTS not in FEATURES[spec.feature].needs]
    without_variants = _forest(examples, alone, learner)
    with_variants = without_variants
    if has_variants(data.values).any():
        weights = examples.weights * np.where(has_variants(data.values), 1, WITHOUT_VARIANTS_WEIGHT)
        rescaled = replace(examples, weights=_rescaled_by_corpus(weights, data.sources))
        with_variants = _forest(rescaled, list(range(len(inputs))), learner)
    if not with_variants and not without_variants and np.ptp(start) == 0:
        raise UserError(
            f"LightGBM found no split in {len(data)} cases, and their answers agree alike: the features hardly vary, "
            "or do not differ between the classes in the expected directions. "
            "Label more cases, or compute more feature groups."
        )
    used = sorted({index for tree in with_variants + without_variants for index in tree.inputs})
    places = {index: place for place, index in enumerate(used)}
    names = [inputs[index].feature for index in used]
    type_references = {}
    for llm_type, own in model.type_references.items():
        type_references[llm_type] = {name: own[name] for name in names if name in own}
    return Classifier(
        inputs=[inputs[index] for index in used],
        trees=[tree.renumbered(places) for tree in with_variants],
        trees_without_variants=[tree.renumbered(places) for tree in without_variants],
        type_references=type_references,
    ).with_references(references)


def _rescaled_by_corpus(weights: Floats, sources: NDArray[np.str_]) -> Floats:
    """A corpus weighs as the root of its size, so that the largest one's perturbations do not decide alone."""
    _, source = np.unique(sources, return_inverse=True)
    totals = np.bincount(source, weights)
    rescaled: Floats = weights / np.sqrt(np.maximum(totals, 1))[source]
    return rescaled * float(weights.sum() / max(rescaled.sum(), 1e-9))


def _forest(examples: _Examples, columns: list[int], learner: Learner) -> list[Tree]:
    """Grows a forest twice.

    Inputs with too little gain the first time are dropped, so that scoring need not compute them.
    """
    if not columns or not examples.weights.any():
        return []
    gains = _boost(examples, columns, learner).feature_importance("gain")
    needed = [gains.sum() * _gain_share(FEATURES[examples.inputs[index].feature]) for index in columns]
    kept = [index for index, gain, need in zip(columns, gains, needed, strict=True) if gain > need]
    if not kept:
        return []
    roots = [tree["tree_structure"] for tree in _boost(examples, kept, learner).dump_model()["tree_info"]]
    return [Tree.from_lightgbm(root).renumbered(dict(enumerate(kept))) for root in roots if "split_feature" in root]


def _gain_share(feature: Feature) -> float:
    costly = SPACY in feature.needs or EMBEDDER in feature.needs or not feature.direction
    return MIN_GAIN_SHARE_IF_COSTLY if costly else MIN_GAIN_SHARE


def _boost(examples: _Examples, columns: list[int], learner: Learner) -> lightgbm.Booster:
    rows = examples.weights > 0
    seed = learner.seed % 2**20
    parameters = {
        "objective": "binary",
        "learning_rate": learner.learning_rate,
        "num_leaves": learner.leaves,
        # Random thresholds make the sum of many trees smooth, which ranks noisy labels better.
        "extra_trees": True,
        "feature_fraction": 0.5,
        # A leaf holds about 32 cases, or a tenth of a small corpus. A case has a hessian of a quarter at most.
        "min_sum_hessian_in_leaf": min(8.0, examples.weights.sum() / 40),
        "min_data_in_leaf": 2,
        "min_data_in_bin": 1,
        "max_bin": 31,
        "lambda_l2": 20.0,
        "monotone_constraints": [FEATURES[examples.inputs[index].feature].direction for index in columns],
        "feature_pre_filter": False,
        "seed": seed,
        "deterministic": True,
        "force_col_wise": True,
        "num_threads": 1,
        "verbosity": -1,
    }
    table = lightgbm.Dataset(
        examples.matrix[rows][:, columns],
        examples.robust[rows],
        weight=examples.weights[rows],
        init_score=examples.start[rows],
        params=parameters,
    )
    return lightgbm.train(parameters, table, learner.rounds)
