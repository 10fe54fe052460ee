"""The recipe that a trained classifier keeps."""

import json
import logging
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

from cot_analyzer.errors import UserError
from cot_analyzer.io.migrations import upgrade_recipe
from cot_analyzer.io.tables.table import PathLike
from cot_analyzer.recipe import Recipe, load_recipe, storable
from cot_analyzer.sampling.thinking import is_for_short_replies
from cot_analyzer.training.dataset import FeatureRow

log = logging.getLogger(__name__)


def recipe_for_training(recipe: PathLike | Recipe | None, rows: Sequence[FeatureRow], for_bundle: bool) -> Recipe:
    """The recipe that the features carry, unless a preset replaces it or a TOML file overrides parts of it."""
    if isinstance(recipe, Recipe):
        return recipe
    base = _carried_recipe(rows)
    # All of the challenge's LLMs think.
    if base is None or (for_bundle and is_for_short_replies(base)):
        base = load_recipe("challenge" if for_bundle else "cpu")
    elif not recipe:
        log.info("The classifier keeps the recipe that sampled its features. --recipe replaces that.")
    return load_recipe(str(recipe), base) if recipe else base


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
        return storable(Recipe().override(upgrade_recipe(json.loads(text)), "the features' column `recipe`"))
    except (ValueError, AttributeError) as error:
        raise UserError(f"The features' column `recipe` is not JSON ({error}). Remove that column.") from error
