"""`label` and `split`."""

import logging
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace

import polars as pl

from cot_analyzer.api.progress import progress
from cot_analyzer.errors import UserError
from cot_analyzer.learning.labels import MIN_BASE_ACCURACY, assign_roles, decide, grade
from cot_analyzer.records import LABEL, PROBE
from cot_analyzer.sources.rollout_rows import rollout_frame
from cot_analyzer.storage.case_tables import TEXT_FINGERPRINTS, provenance, text_fingerprints
from cot_analyzer.storage.rollouts import open_cases, open_rollouts
from cot_analyzer.tables.files import Source, Sources
from cot_analyzer.traces.symbolic import math_verify

log = logging.getLogger(__name__)

_TYPES = (
    dict.fromkeys(("is_robust", "could_be_noise"), pl.Boolean)
    | dict.fromkeys(("max_drop", "base_accuracy", "drop_low", "drop_high"), pl.Float64)
    | dict.fromkeys(("worst_family", "why_unlabelled", "group"), pl.String)
)
_LAST = ("drop_low", "drop_high", "could_be_noise", TEXT_FINGERPRINTS)


def label(
    rollouts: Sources, *, manifest: Source | None = None, min_base_accuracy: float = MIN_BASE_ACCURACY
) -> pl.DataFrame:
    """A row per case, from its label rollouts. `why_unlabelled` explains a null `is_robust`.

    Columns: `model_id`, `reasoning_effort`, `problem_id`, `is_robust`, `max_drop`, `drop_low`, `drop_high`,
    `could_be_noise`, `base_accuracy`, `worst_family`, `why_unlabelled`, `n_rollouts`, `group`, `families`,
    `rollout_fingerprints`, `cot_format`, `text_fingerprints`.
    """
    rows = []
    with open_cases(rollouts, LABEL, manifest) as cases, progress("Grading", len(cases)) as advance:
        if not any(card.gold for cards in cases.cards.values() for card in cards):
            raise UserError(f"None of the {len(cases)} cases has a gold answer. Labels need a `gold` column.")
        for key, case in cases.items():
            decided = decide(grade(case, math_verify), min_base_accuracy)
            origin = {"n_rollouts": len(case)} | provenance(case) | text_fingerprints(case)
            rows.append(key._asdict() | decided._asdict() | origin)
            advance(1)
    frame = pl.DataFrame(rows, schema_overrides=_TYPES).select(pl.exclude(_LAST), *_LAST)
    classes, reasons = Counter(frame["is_robust"]), Counter(frame["why_unlabelled"].drop_nulls())
    log.info(
        "%d cases: %d robust, %d spurious, %d without a label.%s",
        *(len(cases), classes[True], classes[False], classes[None]),
        "".join(f"\n  {count}: {reason}" for reason, count in reasons.most_common()),
    )
    if doubtful := frame.filter(is_robust=False, could_be_noise=True).height:
        log.info("%d of the spurious labels could be sampling noise. More rollouts would tell.", doubtful)
    return frame


def split(
    rollouts: Sources,
    *,
    manifest: Source | None = None,
    seed: int = 0,
    originals: int = 2,
    per_family: int = 1,
) -> pl.DataFrame:
    """The rollouts in input order, with a role: per case, so many of the original and of each family are probes.

    Columns: `model_id`, `reasoning_effort`, `problem_id`, `perturbation`, `variant`, `sample`, `role`, `problem`,
    `text`, `reasoning`, `finish_reason`, `gold`, `keeps_answer`, `group`, `starts_in_thinking`, `seed`, `seconds`,
    `tokens`, `logprobs`, `top_logprobs`, `forced_answers`, `replays`, `cot_format`, `logprobs_model`,
    `original_problem`.
    """
    return pl.concat(split_batches(rollouts, manifest, seed, originals, per_family))


def split_batches(
    rollouts: Sources, manifest: Source | None, seed: int, originals: int, per_family: int
) -> Iterator[pl.DataFrame]:
    if min(originals, per_family) < 0:
        raise UserError("The numbers of probes cannot be negative.")
    with open_rollouts(rollouts, manifest) as given:
        cases = given.by_case()
        roles = {key: [r.role for r in assign_roles(case, seed, originals, per_family)] for key, case in cases.items()}
        probes = sum(each.count(PROBE) for each in roles.values())
        log.info("%d probe and %d label rollouts in %d cases.", probes, len(given) - probes, len(cases))
        if lacking := sum(PROBE not in roles[key] for key in {card.key for card in given.cards if card.role is None}):
            log.warning("%d cases got no probe: none of their families has two rollouts to share out.", lacking)
        queues = {key: iter(each) for key, each in roles.items()}
        for batch in given.batches():
            yield rollout_frame([replace(rollout, role=next(queues[rollout.key])) for rollout in batch])
