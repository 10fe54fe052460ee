"""Which classifier and which recipe a command uses."""

import json
import logging
import os
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from importlib.metadata import Distribution
from pathlib import Path
from typing import Any

from cot_analyzer.errors import UserError
from cot_analyzer.featurize.declaration import EMBEDDER
from cot_analyzer.io.run_record import RUN_FILE, read_record
from cot_analyzer.io.tables.atomic import write_text
from cot_analyzer.io.tables.files import PathLike
from cot_analyzer.recipe import Recipe, load_recipe, storable
from cot_analyzer.sampling.thinking import is_for_short_replies
from cot_analyzer.training.dataset import FeatureRow
from cot_analyzer.verdict.classifier import MODEL_FILE, Classifier, load_classifier

log = logging.getLogger(__name__)

_ADAPTED = ("prompt", "sampling", "probes")


def resolve_model(model: PathLike | None) -> Classifier:
    classifier = load_classifier(None if model is None else Path(model))
    embedder = classifier.recipe.embedder
    # Unlike Path's, the tests of os.path do not raise on a name that is too long.
    is_other_folder = os.path.isdir(embedder or ".") and not any(  # noqa: PTH112
        Path(embedder, name).is_file() for name in ("modules.json", "config.json")
    )
    if classifier.needs(EMBEDDER) and is_other_folder:
        raise UserError(f"The embedder of {model} is {embedder!r}, a folder that holds none. Correct its {MODEL_FILE}.")
    return classifier


def save_model(classifier: Classifier, out: PathLike) -> None:
    if Path(out).is_file():
        raise UserError(f"{out} is a file. A classifier is saved in a folder: choose another --out.")
    write_text(Path(out) / MODEL_FILE, classifier.to_json())
    log.info("Saved the classifier in %s. Use it with --model %s.", Path(out) / MODEL_FILE, out)


def resolve_recipe(recipe: PathLike | Recipe | None, model: PathLike | None) -> Recipe:
    """The classifier's own recipe, unless a preset replaces it or a TOML file overrides parts of it."""
    if isinstance(recipe, Recipe):
        return recipe
    own = resolve_model(model).recipe
    merged = own if recipe is None else load_recipe(str(recipe), own)
    _check_vouched(merged, Recipe() if recipe is None else load_recipe(str(recipe)), model)
    return merged


class RecipeChoice:
    """A run's recipe, in layers: the user's or else the classifier's, the defaults of single LLMs, and the flags."""

    def __init__(self, recipe: PathLike | Recipe | None, model: PathLike | None, flags: Mapping[str, Any]) -> None:
        self._base, self._flags = resolve_recipe(recipe, model), flags
        self.is_default, self.model = recipe is None, model

    def may_adapt(self, model_id: str) -> bool:
        """Whether an LLM that thinks should get other settings. A recipe that someone chose for it stays."""
        return self.is_default and is_for_short_replies(self._base.for_llm(model_id))

    def recipe(self, defaults: Mapping[str, Any]) -> Recipe:
        recipe = self._base
        if self.is_default and defaults:
            # They may come from a stranger's run, so they get no say in what is loaded.
            own = {llm: {part: table[part] for part in _ADAPTED if part in table} for llm, table in defaults.items()}
            recipe = recipe.override({"llm": own}, RUN_FILE)
        return recipe.override(self._flags, "the options")


def flag_settings(max_tokens: int | None, dtype: str | None, until_sure: int | None = None) -> dict[str, Any]:
    """The options that `rollout` and `check` share, as settings of a recipe."""
    settings: dict[str, Any] = {}
    if max_tokens is not None:
        settings |= {"sampling": {"max_tokens": max_tokens}, "labels": {"max_tokens": 0}}
    if until_sure is not None:
        settings["probes"] = {"until_sure": until_sure}
    if dtype is not None:
        settings["dtype"] = dtype
    return settings


def reading_recipe(recipe: PathLike | Recipe | None, files: Iterable[object]) -> Recipe:
    """What saved traces are taken to answer: the prompt of the run that all files are from, or else none at all."""
    if isinstance(recipe, Recipe):
        return recipe
    folders = {file.parent if isinstance(file, Path) else None for file in files}
    folder = folders.pop() if len(folders) == 1 else None
    record = read_record(folder) if folder else None
    base = storable(record.recipe) if record else Recipe()
    return base if recipe is None else load_recipe(str(recipe), base)


def recipe_for_training(recipe: PathLike | Recipe | None, rows: Sequence[FeatureRow], for_bundle: bool) -> Recipe:
    """The recipe that the features carry, unless a preset replaces it or a TOML file overrides parts of it."""
    if not isinstance(recipe, Recipe):
        base = _carried_recipe(rows)
        # All of the challenge's LLMs think.
        if base is None or (for_bundle and is_for_short_replies(base)):
            base = load_recipe("challenge" if for_bundle else "cpu")
        elif not recipe:
            log.info("The classifier keeps the recipe that sampled its features. --recipe replaces that.")
        recipe = load_recipe(str(recipe), base) if recipe else base
    return recipe


def _carried_recipe(rows: Sequence[FeatureRow]) -> Recipe | None:
    """The commonest recipe among the rows, with a table of its own for each LLM that was mostly sampled otherwise."""
    counts = Counter((row.key.model_id, row.recipe) for row in rows if row.recipe)
    if not counts:
        return None
    ranked = [(model_id, _parsed_recipe(text)) for (model_id, text), _ in counts.most_common()]
    base, by_llm = ranked[0][1], dict[str, Recipe]()
    for model_id, recipe in ranked:
        own = recipe.for_llm(model_id)
        if by_llm.setdefault(model_id, own) != own:
            log.warning("The features of %s come from several recipes. The commonest is kept.", model_id)
    tables = {model_id: own.to_dict() for model_id, own in by_llm.items() if own != base.for_llm(model_id)}
    return replace(base, llm=base.llm | tables)


def _parsed_recipe(text: str) -> Recipe:
    try:
        return storable(Recipe().override(json.loads(text), "the features' column `recipe`"))
    except ValueError as error:
        raise UserError(f"The features' column `recipe` is not JSON ({error}). Remove that column.") from error


def _check_vouched(merged: Recipe, users: Recipe, model: PathLike | None) -> None:
    """Refuses settings that only the classifier names.

    A classifier may be a stranger's. What could run code must be named by the user's own recipe too.
    """
    vouched = [users, *map(users.for_llm, users.llm)]
    for recipe in (merged, *map(merged.for_llm, merged.llm)):
        if recipe.spacy not in {own.spacy for own in vouched} and not _is_spacy_package(recipe.spacy):
            raise UserError(
                f"{model} names {recipe.spacy!r} as its spaCy pipeline, and loading that could run code. "
                'Set `spacy` in a --recipe file: to that if you trust it, or else to "blank".'
            )
        if recipe.vllm.get("trust_remote_code") and recipe.writer not in {"", *(own.writer for own in vouched)}:
            raise UserError(
                f"{model} names the LLM {recipe.writer!r} as its writer, whose code trust_remote_code would run. "
                "Set `writer` in your --recipe file: to that if you trust it, or else to another."
            )


def _is_spacy_package(name: str) -> bool:
    """Whether a name is that of an installed spaCy pipeline.

    spaCy imports any installed package of the name, and otherwise builds whatever a folder's config describes.

    A name that is neither is harmless, and is reported when it is needed.
    """
    if name == Recipe.spacy:
        return True
    if not (name.isascii() and name.isidentifier()):
        return False
    try:
        return bool(Distribution.from_name(name).entry_points.select(group="spacy_models"))
    except ModuleNotFoundError:
        return not os.path.exists(name)  # noqa: PTH110
