"""Opens what earlier releases saved. No other module knows what an older version of a format holds."""

from collections import Counter
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import asdict, dataclass, field
from typing import Any

import numpy as np

from cot_analyzer.errors import UserError
from cot_analyzer.featurize.counting import AnswerCounts, counts_from_features
from cot_analyzer.featurize.declaration import FORCED, LOGPROBS
from cot_analyzer.featurize.extract import FEATURE_VERSION, FEATURES
from cot_analyzer.records import Floats, Rollout, Variant
from cot_analyzer.verdict.classifier import MODEL_FORMAT, Assessment, Classifier
from cot_analyzer.verdict.counts import Prior
from cot_analyzer.verdict.forest import MAX_MAGNITUDE, walk
from cot_analyzer.verdict.inputs import Standardised, beyond, beyond_trained_lengths, column_of, squash


def check_version(name: str, found: int, newest: int, source: object) -> None:
    if found > newest:
        raise UserError(f"{source} has {name} {found}, and this release reads up to {newest}. Upgrade it.")


# Classifiers

_LINEAR_KEYS = ("weights", "intercept", "slope")


def upgrade_classifier(saved: dict[str, Any], source: str) -> dict[str, Any]:
    """The content of a `model.json`, with all of today's keys."""
    check_version("cot_model_format", saved["cot_model_format"], MODEL_FORMAT, source)
    check_version("feature_version", saved["feature_version"], FEATURE_VERSION, source)
    upgraded: dict[str, Any] = {"assumed": [], "for_unfinished": None, "knows_solved": False} | saved
    if saved["cot_model_format"] == 1:
        upgraded |= {"prior": asdict(Prior()), "kinds": {}, "trees_without_variants": []}
    if upgraded["for_unfinished"]:
        upgraded["for_unfinished"] = upgrade_classifier(upgraded["for_unfinished"], source)
    return upgraded


def classifier_from(upgraded: Mapping[str, Any], source: str) -> Classifier:
    model = Classifier.from_saved(upgraded, source)
    if upgraded["cot_model_format"] == 1:
        return LinearClassifier(**vars(model), **{key: upgraded[key] for key in _LINEAR_KEYS})
    return model


@dataclass(frozen=True)
class LinearClassifier(Classifier):
    """A classifier of version 1: log odds = `slope` × (`intercept` + the inputs times `weights` + `trees`).

    Today's format cannot express that, so it is saved as version 1 again.
    """

    weights: list[float] = field(default_factory=list)
    intercept: float = 0.0
    slope: float = 1.0

    def __post_init__(self) -> None:
        if not self.weights or len(self.weights) != len(self.inputs):
            raise ValueError("its weights and inputs do not fit together")
        if not all(abs(number) <= MAX_MAGNITUDE for number in (*self.weights, self.intercept, self.slope)):
            raise ValueError("a number is too large")

    @property
    def referenced_features(self) -> set[str]:
        return {spec.feature for spec in self.inputs}

    def to_saved(self) -> dict[str, Any]:
        today = super().to_saved()
        shared = ("feature_version", "inputs", "trees", "references", "assumed", "recipe", "training")
        linear = {key: getattr(self, key) for key in _LINEAR_KEYS}
        return {"cot_model_format": 1} | {key: today[key] for key in shared} | linear

    def as_inner(self, source: object) -> Classifier:
        raise UserError(f"{source} is a classifier of format 1, which cannot judge for another. Train it again.")

    def assess(
        self, values: Floats, llms: Sequence[str], counts: Sequence[AnswerCounts], unused: Collection[str] = ()
    ) -> Assessment:
        deviations, reliance = self._standardise(values, llms)
        deviations[:, [spec.feature in unused for spec in self.inputs]] = np.nan
        trusted = np.nan_to_num(deviations) * reliance
        boost, contributions = walk(self.trees, trusted)
        linear = trusted * np.array(self.weights)
        return Assessment(
            log_odds=self.slope * (self.intercept + boost + linear.sum(axis=1)),
            contributions=self.slope * (contributions + linear),
            reliance=np.where(np.isnan(deviations), np.nan, reliance),
            deviations=deviations,
            unsolved=np.array([not each.is_solved for each in counts]),
            unsolved_share=1.0,
        )

    def _standardise(self, values: Floats, llms: Sequence[str]) -> Standardised:
        deviations, reliance = np.empty((2, len(values), len(self.inputs)))
        for index, spec in enumerate(self.inputs):
            raw = column_of(values, spec.feature)
            over_probes = f"probe_{spec.feature}"
            if over_probes in self.features:
                # The same measure over all probes says it better, and it must not count twice.
                raw = np.where(np.isnan(column_of(values, over_probes)), raw, np.nan)
            usual = np.array([self.references.get(llm, {}).get(spec.feature, np.nan) for llm in llms])
            known = ~np.isnan(usual)
            deviations[:, index] = squash(np.where(known, raw - usual, (raw - spec.centre) * spec.trust) / spec.scale)

            # A factor of e beyond the trained lengths, or a whole range beyond the trained values, leaves 37%.
            distance = np.where(known, 0, beyond(raw, spec.low, spec.high) / max(spec.high - spec.low, 1e-9))
            feature = FEATURES[spec.feature]
            if feature.per_llm or LOGPROBS in feature.needs or FORCED in feature.needs:
                distance += beyond_trained_lengths(spec, values)
            reliance[:, index] = np.exp(-distance)
        return Standardised(deviations, reliance)


# Tables of features


def upgrade_counts(saved: Sequence[Any] | None, values: Mapping[str, float]) -> AnswerCounts:
    """A row's `answer_counts`. The first release saved none, so they are estimated from the row's other `values`."""
    return counts_from_features(values) if saved is None else AnswerCounts.from_json(saved)


# Runs


def upgrade_run(saved: dict[str, Any]) -> dict[str, Any]:
    """The content of a `run.json` with today's keys. Version 1 has no `defaults`."""
    return {"defaults": {}} | saved


def columns_to_omit(first_part: Collection[str]) -> list[str]:
    """All parts of a run have one schema, so a run whose first part has no replays goes on without them."""
    return [] if "replays" in first_part else ["replays"]


def recover_variants(
    needed: Mapping[str, int], saved: Sequence[Rollout], make: Callable[[Mapping[str, int]], list[Variant]]
) -> list[Variant]:
    """A case's variants. Version 1 kept no plan, so those that its `saved` rollouts answer come first.

    `make` gives new ones, so many per family, for the names that are still free.
    """
    sampled = Counter(rollout.perturbation for rollout in saved)
    lacking = {family: count for family, count in needed.items() if sampled[family] < count}
    families: dict[str, dict[str, Variant]] = {family: {} for family in needed}
    for variant in make(lacking):
        families[variant.perturbation][variant.variant] = variant
    for old in saved:
        if old.perturbation in families:
            variant = Variant(old.problem or "", old.perturbation, old.variant, old.gold, old.keeps_answer, "saved")
            families[old.perturbation][old.variant] = variant
    variants = []
    for by_name in families.values():
        # The names are numbers, so the shorter one comes first.
        variants += [by_name[name] for name in sorted(by_name, key=lambda name: (len(name), name))]
    return variants
