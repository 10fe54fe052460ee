"""The table of rollouts with their roles, a batch at a time."""

import logging
from collections.abc import Iterator
from dataclasses import replace

import polars as pl

from cot_analyzer.errors import UserError
from cot_analyzer.io.rollouts import open_rollouts
from cot_analyzer.io.sources.rollout_rows import rollout_frame
from cot_analyzer.io.tables.table import Source, Sources
from cot_analyzer.records import PROBE
from cot_analyzer.terminal import several
from cot_analyzer.training.labels import assign_roles

log = logging.getLogger(__name__)


def split_batches(
    rollouts: Sources, manifest: Source | None, seed: int, originals: int, per_family: int
) -> Iterator[pl.DataFrame]:
    if min(originals, per_family) < 0:
        raise UserError("The numbers of probes cannot be negative.")
    with open_rollouts(rollouts, manifest) as given:
        cases = given.by_case()
        roles = {key: [r.role for r in assign_roles(case, seed, originals, per_family)] for key, case in cases.items()}
        probes = sum(each.count(PROBE) for each in roles.values())
        log.info("%d probe and %d label rollouts in %s.", probes, len(given) - probes, several(len(cases), "case"))
        newly_split = {info.key for info in given.infos if info.role is None}
        lacking = sum(PROBE not in roles[key] for key in newly_split)
        if lacking:
            log.warning("%s got no probe: no family has two rollouts to share out.", several(lacking, "case"))
        queues = {key: iter(each) for key, each in roles.items()}
        for batch in given.batches():
            yield rollout_frame([replace(rollout, role=next(queues[rollout.key])) for rollout in batch])
