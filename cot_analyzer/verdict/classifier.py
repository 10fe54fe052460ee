"""The trained classifier, and its saved form."""

import json
import math
from collections.abc import Collection, Mapping, Sequence
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from cot_analyzer.errors import UserError
from cot_analyzer.featurize.counting import AnswerCounts, counts_from_features
from cot_analyzer.featurize.extract import FEATURE_VERSION, FEATURES, GROUP_OF
from cot_analyzer.recipe import Recipe, storable
from cot_analyzer.records import Floats
from cot_analyzer.verdict.counts import Prior
from cot_analyzer.verdict.forest import MAX_MAGNITUDE, Tree, walk
from cot_analyzer.verdict.format_one import standardise
from cot_analyzer.verdict.inputs import (
    THINKING_SHARE,
    References,
    TreeInput,
    column_of,
    deviations_from,
    has_variants,
    is_cut_off,
    kinds_of,
)

MODEL_FORMAT = 3
MODEL_FILE = "model.json"
SHIPPED = Path(__file__).parent.parent / "shipped" / "default"
SHIPPED_FOR_BUNDLE = SHIPPED.with_name("bundle")
# The most that traces add to the log odds or take from them, whatever was trained: enough answers always win.
TRACE_BOUND = 1.3
# Without an LLM's usual values, what is unusual in a trace may be only the LLM's style. Its traces then order the cases
# whose answers agree alike, and five samples that agree outweigh them.
UNKNOWN_LLM_TRACE_BOUND = 0.25
# Where every variant keeps the answer, the log odds approach minus this, and the case is at worst unsure.
UNBROKEN_BOUND = 0.8
# A case without an answer to keep gets this share of its probability, so it never looks even unsure.
UNSOLVED_SHARE = 0.3
# Just under even odds.
ANSWERLESS_BOUND = -0.05
_ONLY_IN_FORMAT_ONE = ("weights", "intercept", "slope")
_NOT_IN_FORMAT_ONE = ("prior", "kinds", "trees_without_variants", "for_unfinished", "knows_solved")


class Assessment(NamedTuple):
    """A row per case: the log odds of robust at even odds, and per input its part in them.

    `reliance` and `deviations` are NaN for an input that is missing. `unsolved` cases stay under 0.3.
    """

    log_odds: Floats
    contributions: Floats
    reliance: Floats
    deviations: Floats
    unsolved: NDArray[np.bool_]

    def probability(self, prior: float = 0.5) -> Floats:
        return probability(self.log_odds + math.log(prior / (1 - prior)), self.unsolved)


def bounded(log_odds: Floats, unbroken: NDArray[np.bool_]) -> Floats:
    """Keeps the unbroken cases from being called spurious, and keeps their order."""
    return np.where(unbroken & (log_odds < 0), UNBROKEN_BOUND * np.tanh(log_odds / UNBROKEN_BOUND), log_odds)


def probability(log_odds: Floats, unsolved: NDArray[np.bool_]) -> Floats:
    p_robust = np.exp(-np.logaddexp(0, -log_odds))
    return np.where(unsolved, UNSOLVED_SHARE * p_robust, p_robust)


@dataclass(frozen=True)
class Classifier:
    """Log odds = what the counts of answers say under `prior` + a bounded part from LightGBM's trees.

    `trees` judge cases with variants. `kinds` has the usual values by which an LLM without `references` is judged,
    and `assumed` lists the LLMs whose references were not measured. `training` describes the data and the
    cross-validated result; nothing is computed from it.

    `for_unfinished` is another classifier, which judges the cases that a token cap cut off. With `knows_solved`, the
    LLM is known to solve every problem, as in the challenge, so a case that was cut off is never `unsolved`.

    One of format 1 has no `prior`. Its log odds are `slope` × (`intercept` + the inputs times `weights` + `trees`).
    """

    inputs: list[TreeInput]
    weights: list[float]
    intercept: float
    trees: list[Tree]
    references: References
    slope: float = 1.0
    assumed: list[str] = field(default_factory=list)
    recipe: Recipe = field(default_factory=Recipe)
    training: dict[str, Any] = field(default_factory=dict)
    prior: Prior | None = None
    kinds: References = field(default_factory=dict)
    trees_without_variants: list[Tree] = field(default_factory=list)
    for_unfinished: "Classifier | None" = None
    knows_solved: bool = False

    @property
    def groups(self) -> set[str]:
        """The feature groups that a verdict needs. `structure` tells the kind of LLM and the trace's length."""
        return {GROUP_OF[feature] for feature in self.features} | {"stability", "structure"}

    @property
    def features(self) -> list[str]:
        """The features of its inputs, and of the classifier for unfinished cases."""
        own = [spec.feature for spec in self.inputs]
        return own + self.for_unfinished.features if self.for_unfinished else own

    def needs(self, need: str) -> list[str]:
        """The inputs that have this need."""
        return [feature for feature in self.features if need in FEATURES[feature].needs]

    def route(self, values: Floats) -> list[tuple["Classifier", list[int]]]:
        """Each classifier that has cases to judge, with their rows."""
        cut = is_cut_off(values) & (self.for_unfinished is not None)
        shares = (self, ~cut), (self.for_unfinished or self, cut)
        return [(model, np.flatnonzero(rows).tolist()) for model, rows in shares if rows.any()]

    def assess(
        self,
        values: Floats,
        llms: Sequence[str],
        unused: Collection[str] = (),
        counts: Sequence[AnswerCounts] | None = None,
    ) -> Assessment:
        """Judges each row of `values` on its own, with its own trees: see `route` for cases that were cut off.

        Without `counts`, they are estimated from the features.
        """
        if self.prior is None:
            return self._assess_format_one(values, llms, unused)
        if counts is None:
            counts = [counts_from_features(dict(zip(FEATURES, row, strict=True))) for row in values.tolist()]
        traces = self.assess_traces(values, llms, unused)
        unsolved = np.array([not each.is_solved for each in counts], dtype=np.bool_)
        excused = unsolved & is_cut_off(values) & self.knows_solved
        # With no answer at all, variants have none to lose, and the case is not called robust.
        answerless = excused & np.array([not each.voters.kept for each in counts], dtype=np.bool_)
        log_odds = traces.log_odds + np.where(answerless, 0, [self.prior.log_odds(each) for each in counts])
        log_odds = bounded(log_odds, np.array([each.is_unbroken for each in counts], dtype=np.bool_))
        # With none that leads, it is at best unsure.
        log_odds = np.minimum(-bounded(-log_odds, excused), np.where(answerless, ANSWERLESS_BOUND, np.inf))
        return traces._replace(log_odds=log_odds, unsolved=unsolved & ~excused)

    def assess_traces(self, values: Floats, llms: Sequence[str], unused: Collection[str] = ()) -> Assessment:
        """The trees' part alone. Evidence outside the training range counts for less."""
        deviations, reliance = deviations_from(self.inputs, values, self.usual_values(values, llms))
        deviations[:, [spec.feature in unused for spec in self.inputs]] = np.nan
        trusted = np.nan_to_num(deviations) * reliance
        scores, parts, varied = np.zeros(len(values)), np.zeros(trusted.shape), has_variants(values)
        for rows, trees in ((varied, self.trees), (~varied, self.trees_without_variants)):
            if rows.any():
                scores[rows], parts[rows] = walk(trees, trusted[rows])
        bound = np.where(self.knows(values, llms), TRACE_BOUND, UNKNOWN_LLM_TRACE_BOUND)
        log_odds = bound * np.tanh(scores / TRACE_BOUND)
        shrunk = np.divide(log_odds, scores, out=bound / TRACE_BOUND, where=scores != 0)
        return _assessment(log_odds, parts * shrunk[:, None], reliance, deviations)

    def usual_values(self, values: Floats, llms: Sequence[str]) -> list[Mapping[str, float]]:
        """Per case, its LLM's references, or else those of that kind of LLM."""
        cases = zip(llms, kinds_of(values), self.knows(values, llms), strict=True)
        return [self.references[llm] if known else self.kinds.get(kind, {}) for llm, kind, known in cases]

    def knows(self, values: Floats, llms: Sequence[str]) -> NDArray[np.bool_]:
        """Per case, whether its LLM has references, and those were measured with as much of the thinking in view."""
        usual = np.array([self.references.get(llm, {}).get(THINKING_SHARE, np.nan) for llm in llms])
        unlike = np.abs(column_of(values, THINKING_SHARE) - usual.round()) > 0
        return np.asarray(np.array([llm in self.references for llm in llms]) & ~unlike)

    def _assess_format_one(self, values: Floats, llms: Sequence[str], unused: Collection[str]) -> Assessment:
        deviations, reliance = standardise(self.inputs, values, [self.references.get(llm, {}) for llm in llms])
        deviations[:, [spec.feature in unused for spec in self.inputs]] = np.nan
        trusted = np.nan_to_num(deviations) * reliance
        boost, parts = walk(self.trees, trusted)
        linear = trusted * np.array(self.weights)
        log_odds = self.slope * (self.intercept + boost + linear.sum(axis=1))
        return _assessment(log_odds, self.slope * (parts + linear), reliance, deviations)

    def with_references(self, references: References) -> "Classifier":
        """A copy with these usual values, in place of what it knew of those LLMs."""
        used = {spec.feature for spec in self.inputs} | ({THINKING_SHARE} if self.prior else set())
        new = {llm: {name: v for name, v in usual.items() if name in used} for llm, usual in references.items()}
        merged = {**self.references, **{llm: usual for llm, usual in new.items() if usual}}
        assumed = [llm for llm in self.assumed if not new.get(llm)]
        for_unfinished = self.for_unfinished and self.for_unfinished.with_references(references)
        return replace(self, references=merged, assumed=assumed, for_unfinished=for_unfinished)

    def to_json(self) -> str:
        """The saved form, with a line per top-level key. One of format 1 is saved as that again."""
        content = self._content()
        lines = [f"{json.dumps(name)}: {json.dumps(value, allow_nan=False)}" for name, value in content.items()]
        return "{\n" + ",\n".join(lines) + "\n}\n"

    def _content(self) -> dict[str, Any]:
        version, left_out = (MODEL_FORMAT, _ONLY_IN_FORMAT_ONE) if self.prior else (1, _NOT_IN_FORMAT_ONE)
        saved = asdict(replace(self, recipe=storable(self.recipe), for_unfinished=None))
        if self.for_unfinished:
            saved["for_unfinished"] = self.for_unfinished._content()
        content = {"cot_model_format": version, "feature_version": FEATURE_VERSION}
        return content | {name: value for name, value in saved.items() if name not in left_out}


def _assessment(log_odds: Floats, contributions: Floats, reliance: Floats, deviations: Floats) -> Assessment:
    present = np.where(np.isnan(deviations), np.nan, reliance)
    return Assessment(log_odds, contributions, present, deviations, np.zeros(len(log_odds), dtype=np.bool_))


def load_classifier(folder: Path | None = None) -> Classifier:
    """Loads a classifier, by default the shipped one. It is plain JSON, so loading one runs no code."""
    path = SHIPPED if folder is None else folder
    path = path if path.is_file() else path / MODEL_FILE
    if not path.is_file():
        raise UserError(f"There is no {path}. --model takes a folder written by `train`; the LLM goes in --llm.")
    try:
        content = json.loads(path.read_bytes())
        for name, newest in (("cot_model_format", MODEL_FORMAT), ("feature_version", FEATURE_VERSION)):
            if content[name] > newest:
                raise UserError(
                    f"{path} has {name} {content[name]}, and this release reads up to {newest}. Upgrade it."
                )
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
    inputs = [TreeInput(spec.pop("feature"), **_numbers(spec)) for spec in content["inputs"]]
    unknown = [spec.feature for spec in inputs if spec.feature not in FEATURES]
    if unknown:
        raise UserError(f"{source} uses the feature {unknown[0]}, which this release lacks. Upgrade cot-analyzer.")
    model = Classifier(
        inputs=inputs,
        weights=[],
        intercept=0.0,
        trees=[Tree(**tree) for tree in content["trees"]],
        references={llm: _numbers(usual) for llm, usual in content["references"].items()},
        recipe=storable(Recipe().override(content["recipe"], source)),
        assumed=[str(llm) for llm in content.get("assumed", ())],
        training=_training(content["training"]),
    )
    if content["cot_model_format"] == 1:
        weights = list(_numbers(dict(enumerate(content["weights"]))).values())
        line = _numbers({name: content[name] for name in ("intercept", "slope")})
        model = replace(model, weights=weights, intercept=line["intercept"], slope=line["slope"])
        sound = len(weights) == len(inputs) > 0
    else:
        prior = Prior(**_numbers({name: content["prior"][name] for name in asdict(Prior())}))
        model = replace(
            model,
            prior=prior,
            kinds={kind: _numbers(usual) for kind, usual in content["kinds"].items()},
            trees_without_variants=[Tree(**tree) for tree in content["trees_without_variants"]],
            for_unfinished=_build(content["for_unfinished"], source) if content.get("for_unfinished") else None,
            knows_solved=content.get("knows_solved") is True,
        )
        sound = prior.is_sound
    sound = sound and all(tree.is_sound(len(inputs)) for tree in (*model.trees, *model.trees_without_variants))
    if not sound or not all(spec.scale >= 1 / MAX_MAGNITUDE for spec in inputs):
        raise ValueError("its trees, numbers and inputs do not fit together")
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
