"""The trained classifier, and its saved form."""

import json
import math
from collections.abc import Sequence
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from cot_analyzer.errors import UserError
from cot_analyzer.featurize.extract import FEATURE_VERSION, FEATURES
from cot_analyzer.learning.forest import Tree, walk
from cot_analyzer.learning.inputs import Input, References, standardise
from cot_analyzer.recipe import Recipe
from cot_analyzer.records import Floats

MODEL_FORMAT = 1
MODEL_FILE = "model.json"
SHIPPED = Path(__file__).parent.parent / "shipped"


class Assessment(NamedTuple):
    """Per case: the log odds of robust at even prior odds, and each input's part in them and reliance."""

    log_odds: Floats
    contributions: Floats
    reliance: Floats

    def probability(self, prior: float = 0.5) -> Floats:
        return 0.5 + 0.5 * np.tanh((self.log_odds + math.log(prior / (1 - prior))) / 2)


@dataclass(frozen=True)
class Classifier:
    """Log odds = `slope` × (a weighted sum of the inputs + LightGBM trees that were boosted from that sum).

    `training` describes the data and the cross-validated result; nothing is computed from it.
    """

    inputs: list[Input]
    weights: list[float]
    intercept: float
    trees: list[Tree]
    references: References
    slope: float = 1.0
    recipe: Recipe = field(default_factory=Recipe)
    training: dict[str, Any] = field(default_factory=dict)

    def assess(self, values: Floats, llms: Sequence[str]) -> Assessment:
        """Each row of `values` is judged on its own. Evidence outside the training range counts for less."""
        deviations, reliance = standardise(self.inputs, values, [self.references.get(llm, {}) for llm in llms])
        boost, parts = walk(self.trees, deviations)
        raw = parts + np.nan_to_num(deviations) * np.array(self.weights)
        contributions = self.slope * raw * reliance
        baseline = self.slope * (self.intercept + boost - parts.sum(axis=1))
        return Assessment(baseline + contributions.sum(axis=1), contributions, reliance)

    def to_json(self) -> str:
        """A line per top-level key."""
        content = {"cot_model_format": MODEL_FORMAT, "feature_version": FEATURE_VERSION} | asdict(self)
        lines = [f"{json.dumps(name)}: {json.dumps(value, allow_nan=False)}" for name, value in content.items()]
        return "{\n" + ",\n".join(lines) + "\n}\n"


def load_classifier(folder: Path | None = None) -> Classifier:
    """The shipped one by default. A model is plain JSON, so loading one runs no code."""
    path = SHIPPED if folder is None else folder
    path = path if path.is_file() else path / MODEL_FILE
    if not path.is_file():
        raise UserError(f"There is no {path}. --model takes a folder written by `train`; the LLM goes in --llm.")
    try:
        content = json.loads(path.read_bytes())
        for name, newest in (("cot_model_format", MODEL_FORMAT), ("feature_version", FEATURE_VERSION)):
            if (version := content.pop(name)) > newest:
                raise UserError(f"{path} has {name} {version}, and this release reads up to {newest}. Upgrade it.")
        return _build(content, str(path))
    except (
        OSError,
        ValueError,
        TypeError,
        LookupError,
        AttributeError,
        RecursionError,
        OverflowError,
    ) as error:
        raise UserError(f"{path} is damaged or is not a classifier ({error!r}). Train it again.") from error


def _build(content: dict[str, Any], source: str) -> Classifier:
    inputs = [Input(spec.pop("feature"), **_numbers(spec)) for spec in content["inputs"]]
    if unknown := [spec.feature for spec in inputs if spec.feature not in FEATURES]:
        raise UserError(f"{source} uses the feature {unknown[0]}, which this release lacks. Upgrade cot-analyzer.")
    model = Classifier(
        inputs=inputs,
        weights=list(_numbers(dict(enumerate(content["weights"]))).values()),
        trees=[Tree(**tree) for tree in content["trees"]],
        references={llm: _numbers(usual) for llm, usual in content["references"].items()},
        recipe=Recipe().override(content["recipe"], source),
        training=dict(content["training"]),
        **_numbers({name: content[name] for name in ("intercept", "slope")}),
    )
    sound = all(tree.is_sound(len(inputs)) for tree in model.trees) and all(spec.scale > 0 for spec in inputs)
    if not sound or not inputs or len(model.weights) != len(inputs):
        raise ValueError("its trees, weights and inputs do not fit together")
    return model


def _numbers(values: dict[Any, Any]) -> dict[Any, float]:
    if not all(math.isfinite(value) for value in values.values()):
        raise ValueError("a number is not finite")
    return {name: float(value) for name, value in values.items()}
