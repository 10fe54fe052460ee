"""The run that a case of saved rollouts came from, and so the recipe that sampled it."""

import json
import logging
from collections.abc import Mapping, Sequence
from functools import cache
from pathlib import Path

from cot_analyzer.errors import UserError
from cot_analyzer.io.index import RolloutInfo
from cot_analyzer.io.run_record import read_record, warn_unless_raw
from cot_analyzer.recipe import storable
from cot_analyzer.records import CaseKey

log = logging.getLogger(__name__)


def recipes_of(cases: Mapping[CaseKey, Sequence[RolloutInfo]]) -> dict[CaseKey, str | None]:
    """Each case's recipe as JSON, if all its rollouts lie beside a `run.json` that has the same one for its LLM.

    Warns of a run whose logprobs are not raw.
    """

    @cache
    def recipe_in(folder: Path | None, model_id: str) -> str | None:
        try:
            record = read_record(folder) if folder else None
        except UserError as error:
            log.warning("%s Its rollouts are read without their recipe.", error)
            return None
        if record is None or model_id not in record.llms:
            return None
        warn_unless_raw(record, model_id)
        return json.dumps(storable(record.recipe).to_dict(), ensure_ascii=False)

    recipes = {}
    for key, infos in cases.items():
        found = {recipe_in(info.folder, key.model_id) for info in infos}
        recipes[key] = found.pop() if len(found) == 1 else None
    return recipes
