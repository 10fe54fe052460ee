"""Compares the cases of several LLMs, on as many workers as there are."""

import json
import logging
from functools import partial

from cot_analyzer.analysis.parallel import (
    check_workers,
    map_locally,
    processes_for,
    work_of,
)
from cot_analyzer.comparison.contrasts import Contrast, contrasts_of
from cot_analyzer.comparison.findings import Findings, findings_of
from cot_analyzer.io.origins import recipes_of
from cot_analyzer.io.progress import progress
from cot_analyzer.io.rollouts import Cases
from cot_analyzer.records import ORIGINAL

log = logging.getLogger(__name__)


def compare_cases(cases: Cases, by_variant: bool, measure: str | None, jobs: int | None) -> Findings:
    check_workers(jobs, None)
    keys = [key for key, infos in cases.infos.items() if any(info.perturbation != ORIGINAL for info in infos)]
    recipes = set(recipes_of({key: cases.infos[key] for key in keys}).values())
    if any(json.loads(recipe)["probes"]["until_sure"] for recipe in recipes if recipe):
        log.warning("Sampling until sure stops on what it sees, which biases the drops. A fixed recipe does not.")
    work = sum(work_of(cases.infos[key]) for key in keys)
    processes = processes_for(work, len(keys), jobs)
    contrasts: list[Contrast] = []
    with progress("Comparing", len(keys)) as advance:
        for found in map_locally(partial(contrasts_of, by_variant=by_variant), (cases[key] for key in keys), processes):
            contrasts += found
            advance(1)
    return findings_of(contrasts, measure)
