"""`label` and `split`."""

import logging
from collections import Counter

import polars as pl

from cot_analyzer.analysis.symbolic import math_verify
from cot_analyzer.errors import UserError
from cot_analyzer.io.progress import progress
from cot_analyzer.io.rollouts import open_cases
from cot_analyzer.io.tables.files import Source, Sources
from cot_analyzer.records import LABEL
from cot_analyzer.terminal import several
from cot_analyzer.training.case_tables import TEXT_FINGERPRINTS, provenance, text_fingerprints
from cot_analyzer.training.labels import MIN_BASE_ACCURACY, decide, grade
from cot_analyzer.training.splitting import split_batches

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
        if not any(info.gold for infos in cases.infos.values() for info in infos):
            raise UserError(f"None of the {len(cases)} cases has a gold answer. Labels need a `gold` column.")
        for key, case in cases.items():
            decided = decide(grade(case, math_verify), min_base_accuracy)
            origin = {"n_rollouts": len(case)} | provenance(case) | text_fingerprints(case)
            rows.append(key._asdict() | decided._asdict() | origin)
            advance(1)
    frame = pl.DataFrame(rows, schema_overrides=_TYPES).select(pl.exclude(_LAST), *_LAST)
    classes, reasons = Counter(frame["is_robust"]), Counter(frame["why_unlabelled"].drop_nulls())
    log.info(
        "%s: %d robust, %d spurious, %d without a label.%s",
        several(len(cases), "case"),
        classes[True],
        classes[False],
        classes[None],
        "".join(f"\n  {count}: {reason}" for reason, count in reasons.most_common()),
    )
    doubtful = frame.filter(is_robust=False, could_be_noise=True).height
    if doubtful:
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
