import lightgbm
import numpy as np
import pytest

from cot_analyzer.verdict.forest import Tree, walk


@pytest.mark.parametrize("missing_in_training", [0.0, 0.3])
def test_numpy_gives_lightgbms_numbers(missing_in_training):
    rng = np.random.default_rng(0)
    inputs = rng.normal(size=(600, 6)).round(1)
    target = inputs[:, 0] * inputs[:, 1] + inputs[:, 2] + rng.normal(size=600) > 0
    inputs[rng.random(inputs.shape) < missing_in_training] = np.nan
    parameters = {
        "objective": "binary",
        "num_leaves": 12,
        "min_data_in_leaf": 5,
        "verbosity": -1,
        "num_threads": 1,
    }
    booster = lightgbm.train(parameters, lightgbm.Dataset(inputs, target), 60)
    trees = [Tree.from_lightgbm(info["tree_structure"]) for info in booster.dump_model()["tree_info"]]

    edges = [0.0, 1e-36, -1e-36, np.inf, -np.inf, *(t for tree in trees for t in tree.threshold)]
    probes = np.vstack([rng.normal(size=(2000, 6)) * 2, rng.choice(edges, size=(2000, 6))])
    probes[rng.random(probes.shape) < 0.25] = np.nan
    scores, contributions = walk(trees, probes)
    assert np.abs(scores - booster.predict(probes, raw_score=True)).max() < 1e-9
    assert contributions.sum(axis=1) + sum(tree.value[0] for tree in trees) == pytest.approx(scores)
