"""Which classifier and which recipe a command uses."""

import logging
from pathlib import Path
from typing import Any

from cot_analyzer.errors import UserError
from cot_analyzer.learning.classifier import MODEL_FILE, Classifier, load_classifier
from cot_analyzer.recipe import Recipe, load_recipe
from cot_analyzer.storage.atomic import write_text
from cot_analyzer.storage.files import PathLike

log = logging.getLogger(__name__)

# Other arguments could hold a secret (hf_token), or make a stranger's classifier run code (trust_remote_code).
_HARMLESS_VLLM = frozenset(
    ("max_model_len", "kv_cache_dtype", "dtype", "gpu_memory_utilization", "max_num_seqs", "block_size")
)
_HARMLESS_TEMPLATE = frozenset(("enable_thinking", "reasoning_effort", "thinking"))


def resolve_model(model: PathLike | None) -> Classifier:
    return load_classifier(None if model is None else Path(model))


def save_model(classifier: Classifier, out: PathLike) -> None:
    if Path(out).is_file():
        raise UserError(f"{out} is a file. A classifier is saved in a folder: choose another --out.")
    write_text(Path(out) / MODEL_FILE, classifier.to_json())
    log.info("Saved the classifier in %s. Use it with --model %s.", Path(out) / MODEL_FILE, out)


def resolve_recipe(recipe: PathLike | Recipe | None, model: PathLike | None) -> Recipe:
    """The classifier's own recipe, unless a preset replaces it or a TOML file overrides parts of it."""
    if isinstance(recipe, Recipe):
        return recipe
    own = storable(resolve_model(model).recipe)
    return own if recipe is None else load_recipe(str(recipe), own)


def storable(recipe: Recipe) -> Recipe:
    """The recipe without the settings that a classifier may not hold."""

    def harmless(settings: dict[str, Any]) -> dict[str, Any]:
        allowed = {"vllm": _HARMLESS_VLLM, "template_kwargs": _HARMLESS_TEMPLATE}
        kept = {part: {k: v for k, v in settings.get(part, {}).items() if k in allowed[part]} for part in allowed}
        return settings | kept

    settings = harmless(recipe.to_dict()) | {"llm": {name: harmless(own) for name, own in recipe.llm.items()}}
    return Recipe().override(settings, "the recipe")
