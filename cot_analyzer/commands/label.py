"""`label`: graded rollouts to a label per case."""

import logging
from collections import Counter
from typing import TYPE_CHECKING, Annotated, Any

from cot_analyzer.commands.options import (
    Manifest,
    Out,
    Rollouts,
)
from cot_analyzer.commands.printing import CASE_COLUMNS, check_tables, deliver
from cot_analyzer.errors import UserError
from cot_analyzer.flags import Flag
from cot_analyzer.records import LABEL
from cot_analyzer.terminal import several

if TYPE_CHECKING:
    import polars as pl

log = logging.getLogger(__name__)


def label(
    rollouts: Rollouts,
    *,
    manifest: Manifest = None,
    min_base_accuracy: Annotated[float, Flag("Below this, a problem is unsolved.", min=0, max=1)] = 0.5,
) -> "pl.DataFrame":
    """A row per case, from its label rollouts. `why_unlabelled` explains a null `is_robust`.

    Columns: `model_id`, `reasoning_effort`, `problem_id`, `is_robust`, `max_drop`, `drop_low`, `drop_high`,
    `could_be_noise`, `base_accuracy`, `worst_family`, `why_unlabelled`, `n_rollouts`, `group`, `families`,
    `rollout_fingerprints`, `cot_format`, `text_fingerprints`.
    """
    import polars as pl

    from cot_analyzer.analysis.symbolic import math_verify
    from cot_analyzer.io.progress import progress
    from cot_analyzer.io.rollouts import open_cases
    from cot_analyzer.training.case_tables import provenance
    from cot_analyzer.training.fingerprints import TEXT_FINGERPRINTS
    from cot_analyzer.training.labels import decide, grades_by_family

    rows = []
    with open_cases(rollouts, LABEL, manifest) as cases, progress("Grading", len(cases)) as advance:
        if not cases.has_gold():
            raise UserError(f"None of the {len(cases)} cases has a gold answer. Labels need a `gold` column.")
        for key, case in cases.items():
            decided = decide(grades_by_family(case, math_verify), min_base_accuracy)
            rows.append(key._asdict() | decided._asdict() | {"n_rollouts": len(case)} | provenance(case))
            advance(1)
    types = (
        dict.fromkeys(("is_robust", "could_be_noise"), pl.Boolean)
        | dict.fromkeys(("max_drop", "base_accuracy", "drop_low", "drop_high"), pl.Float64)
        | dict.fromkeys(("worst_family", "why_unlabelled", "group"), pl.String)
    )
    last = ("drop_low", "drop_high", "could_be_noise", TEXT_FINGERPRINTS)
    table = pl.DataFrame(rows, schema_overrides=types).select(pl.exclude(last), *last)
    _summarise(table)
    return table


def main(out: Out = None, **arguments: Any) -> None:
    """Label each case by its worst drop in accuracy under a perturbation. Needs gold."""
    check_tables(arguments, out)
    drop = ["max_drop", "drop_low", "drop_high", "could_be_noise"]
    shown = [*CASE_COLUMNS, "is_robust", *drop, "base_accuracy", "worst_family", "why_unlabelled"]
    deliver(label(**arguments), out, shown)


def _summarise(table: "pl.DataFrame") -> None:
    classes, reasons = Counter(table["is_robust"]), Counter(table["why_unlabelled"].drop_nulls())
    log.info(
        "%s: %d robust, %d spurious, %d without a label.%s",
        several(table.height, "case"),
        classes[True],
        classes[False],
        classes[None],
        "".join(f"\n  {count}: {reason}" for reason, count in reasons.most_common()),
    )
    doubtful = table.filter(is_robust=False, could_be_noise=True).height
    if doubtful:
        log.info("%d of the spurious labels could be sampling noise. More rollouts would tell.", doubtful)
