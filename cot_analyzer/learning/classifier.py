"""The trained classifier, and its saved form."""

import json
import math
from collections.abc import Collection, Sequence
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from cot_analyzer.errors import UserError
from cot_analyzer.featurize.extract import FEATURE_VERSION, FEATURES, GROUP_OF
from cot_analyzer.learning.forest import MAX_MAGNITUDE, Tree, walk
from cot_analyzer.learning.inputs import Input, References, standardise
from cot_analyzer.recipe import Recipe, storable
from cot_analyzer.records import Floats

MODEL_FORMAT = 1
MODEL_FILE = "model.json"
SHIPPED = Path(__file__).parent.parent / "shipped" / "default"
SHIPPED_FOR_BUNDLE = SHIPPED.with_name("bundle")


class Assessment(NamedTuple):
    """Per case: the log odds of robust at even odds, each input's part in them, and its reliance (NaN if unused)."""

    log_odds: Floats
    contributions: Floats
    reliance: Floats

    def probability(self, prior: float = 0.5) -> Floats:
        return 0.5 + 0.5 * np.tanh((self.log_odds + math.log(prior / (1 - prior))) / 2)


@dataclass(frozen=True)
class Classifier:
    """Log odds = `slope` × (a weighted sum of the inputs + LightGBM trees that were boosted from that sum).

    `assumed` lists the LLMs whose references were not measured.
    `training` describes the data and the cross-validated result; nothing is computed from it.
    """

    inputs: list[Input]
    weights: list[float]
    intercept: float
    trees: list[Tree]
    references: References
    slope: float = 1.0
    assumed: list[str] = field(default_factory=list)
    recipe: Recipe = field(default_factory=Recipe)
    training: dict[str, Any] = field(default_factory=dict)

    @property
    def groups(self) -> set[str]:
        """The feature groups that a verdict needs. Length, from `structure`, tells what is in the training range."""
        return {GROUP_OF[spec.feature] for spec in self.inputs} | {"structure"}

    def needs(self, need: str) -> list[str]:
        """The inputs that have this need."""
        return [spec.feature for spec in self.inputs if need in FEATURES[spec.feature].needs]

    def assess(self, values: Floats, llms: Sequence[str], unused: Collection[str] = ()) -> Assessment:
        """Each row of `values` is judged on its own. Evidence outside the training range counts for less."""
        deviations, reliance = standardise(self.inputs, values, [self.references.get(llm, {}) for llm in llms])
        deviations[:, [spec.feature in unused for spec in self.inputs]] = np.nan
        trusted = np.nan_to_num(deviations) * reliance
        boost, parts = walk(self.trees, trusted)
        linear = trusted * np.array(self.weights)
        log_odds = self.slope * (self.intercept + boost + linear.sum(axis=1))
        return Assessment(log_odds, self.slope * (parts + linear), np.where(np.isnan(deviations), np.nan, reliance))

    def with_references(self, references: References) -> "Classifier":
        """Replaces what it knew of those LLMs."""
        used = {spec.feature for spec in self.inputs}
        new = {llm: {name: v for name, v in usual.items() if name in used} for llm, usual in references.items()}
        merged = {**self.references, **{llm: usual for llm, usual in new.items() if usual}}
        return replace(self, references=merged, assumed=[llm for llm in self.assumed if not new.get(llm)])

    def to_json(self) -> str:
        """A line per top-level key."""
        saved = replace(self, recipe=storable(self.recipe))
        content = {"cot_model_format": MODEL_FORMAT, "feature_version": FEATURE_VERSION} | asdict(saved)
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
        # Whatever loads can be saved again: this raises on NaN, and on half a surrogate pair.
        json.dumps(content, allow_nan=False, ensure_ascii=False).encode()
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
        # The repr of a decoding error holds the whole file.
        cause = f"{type(error).__name__}: {error}"
        raise UserError(f"{path} is damaged or is not a classifier ({cause}). Train it again.") from error


def _build(content: dict[str, Any], source: str) -> Classifier:
    inputs = [Input(spec.pop("feature"), **_numbers(spec)) for spec in content["inputs"]]
    if unknown := [spec.feature for spec in inputs if spec.feature not in FEATURES]:
        raise UserError(f"{source} uses the feature {unknown[0]}, which this release lacks. Upgrade cot-analyzer.")
    model = Classifier(
        inputs=inputs,
        weights=list(_numbers(dict(enumerate(content["weights"]))).values()),
        trees=[Tree(**tree) for tree in content["trees"]],
        references={llm: _numbers(usual) for llm, usual in content["references"].items()},
        recipe=storable(Recipe().override(content["recipe"], source)),
        assumed=[str(llm) for llm in content.get("assumed", ())],
        training=_training(content["training"]),
        **_numbers({name: content[name] for name in ("intercept", "slope")}),
    )
    sound = all(tree.is_sound(len(inputs)) for tree in model.trees) and all(
        spec.scale >= 1 / MAX_MAGNITUDE for spec in inputs
    )
    if not sound or not inputs or len(model.weights) != len(inputs):
        raise ValueError("its trees, weights and inputs do not fit together")
    return model


def _training(described: dict[str, Any]) -> dict[str, Any]:
    """Checks the parts that commands show or compare."""

    def texts(value: object) -> bool:
        return isinstance(value, list) and all(isinstance(item, str) for item in value)

    def is_source(row: dict[str, Any]) -> bool:
        counted = type(row["cases"]) is int and 0 <= row["cases"] < 2**63
        return counted and texts([row["labels"]]) and texts(row["llms"]) and texts(row["label_families"])

    data = described.get("data", [])
    if not (isinstance(data, list) and all(map(is_source, data)) and texts(described.get("problems", []))):
        raise ValueError("it does not describe its training data properly")
    return described


def _numbers(values: dict[Any, Any]) -> dict[Any, float]:
    if not all(abs(value) <= MAX_MAGNITUDE for value in values.values()):
        raise ValueError("a number is too large")
    return {name: float(value) for name, value in values.items()}
