"""Compares the cases of several LLMs, on as many workers as there are."""

import json
import logging
from functools import partial
from typing import TYPE_CHECKING

from cot_analyzer.analysis.measuring import MIN_PARALLEL_WORK, work_of
from cot_analyzer.analysis.parallel import check_workers, local_cores, map_locally
from cot_analyzer.comparison.contrasts import Contrast, contrasts_of
from cot_analyzer.comparison.findings import Findings, findings_of
from cot_analyzer.io.origins import recipes_of
from cot_analyzer.io.progress import progress
from cot_analyzer.io.rollouts import Cases
from cot_analyzer.records import ORIGINAL

if TYPE_CHECKING:
    pass


log = logging.getLogger(__name__)


def compare_cases(cases: Cases, by_variant: bool, measure: str | None, jobs: int | None) -> Findings:
    check_workers(jobs, None)
    keys = [key for key, infos in cases.infos.items() if any(info.perturbation != ORIGINAL for info in infos)]
    recipes = set(recipes_of({key: cases.infos[key] for key in keys}).values())
    if any(json.loads(recipe)["probes"]["until_sure"] for recipe in recipes if recipe):
        log.warning("Sampling until sure stops on what it sees, which biases the drops. A fixed recipe does not.")
    work = sum(work_of(cases.infos[key]) for key in keys)
    cores = min(jobs or (local_cores() if work >= MIN_PARALLEL_WORK else 1), max(len(keys), 1))
    contrasts: list[Contrast] = []
    with progress("Comparing", len(keys)) as advance:
        for found in map_locally(partial(contrasts_of, by_variant=by_variant), (cases[key] for key in keys), cores):
            contrasts += found
            advance(1)
    return findings_of(contrasts, measure)
