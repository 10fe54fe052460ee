"""Which classifier and which recipe a command uses."""

import json
import logging
import os
from collections.abc import Iterable
from importlib.metadata import Distribution
from pathlib import Path

from cot_analyzer.errors import UserError
from cot_analyzer.featurize.declaration import EMBEDDER
from cot_analyzer.learning.classifier import MODEL_FILE, Classifier, load_classifier
from cot_analyzer.recipe import Recipe, load_recipe, storable
from cot_analyzer.storage.atomic import write_text
from cot_analyzer.storage.files import PathLike
from cot_analyzer.storage.runs import RUN_FILE

__all__ = ["reading_recipe", "resolve_model", "resolve_recipe", "save_model", "storable"]

log = logging.getLogger(__name__)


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


def reading_recipe(recipe: PathLike | Recipe | None, files: Iterable[object]) -> Recipe:
    """What saved traces are taken to answer: the prompt of the run that all files are from, or else none at all."""
    if isinstance(recipe, Recipe):
        return recipe
    records = {file.with_name(RUN_FILE) if isinstance(file, Path) else None for file in files}
    base, record = Recipe(), records.pop() if len(records) == 1 else None
    if record and record.is_file():
        try:
            content = json.loads(record.read_bytes())
            if "cot_run_format" in content:
                base = storable(base.override(content["settings"]["recipe"], str(record)))
        except (ValueError, TypeError, KeyError) as error:
            raise UserError(f"{record} is damaged ({error!r}). Restore or remove it.") from error
    return base if recipe is None else load_recipe(str(recipe), base)


def _check_vouched(merged: Recipe, users: Recipe, model: PathLike | None) -> None:
    """A classifier may be a stranger's. What could run code must be named by the user's own recipe too."""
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
    """spaCy imports any installed package of the name, and otherwise builds whatever a folder's config describes.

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
