"""`calibrate`: teaches a classifier an LLM's usual values, from unlabelled rollouts."""

import logging
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from cot_analyzer.commands.options import (
    Jobs,
    Manifest,
    Rollouts,
    Scheduler,
)
from cot_analyzer.commands.printing import print_table
from cot_analyzer.errors import UserError
from cot_analyzer.flags import Flag
from cot_analyzer.io.tables.table import PathLike
from cot_analyzer.records import PROBE
from cot_analyzer.runs.options import Model

if TYPE_CHECKING:
    import polars as pl

log = logging.getLogger(__name__)


def calibrate(
    rollouts: Rollouts,
    out: Annotated[PathLike, Flag("A folder for the calibrated classifier.", takes=Path)],
    *,
    model: Model = None,
    manifest: Manifest = None,
    jobs: Jobs = None,
    scheduler: Scheduler = None,
) -> "pl.DataFrame":
    """Saves a copy of the classifier in the folder `out`, and returns the reference values that it gained.

    The cases should be like those to be scored: a verdict then says how a case stands among them.

    Columns: `llm`, `cases`, `feature`, `usual_value`.
    """
    import polars as pl

    from cot_analyzer.analysis.measuring import Measurer
    from cot_analyzer.io.classifiers import load_classifier, save_classifier
    from cot_analyzer.io.outputs import check_outputs, reusable
    from cot_analyzer.io.rollouts import open_cases
    from cot_analyzer.training.usual_values import MIN_REFERENCE_CASES, fit_reference
    from cot_analyzer.verdict.classifier import MODEL_FILE, SHIPPED
    from cot_analyzer.verdict.inputs import feature_matrix, reference_key

    rollouts = reusable(rollouts)
    check_outputs([Path(out, MODEL_FILE)], rollouts, [manifest], [model or SHIPPED])
    classifier = load_classifier(model)
    measurer = Measurer.for_classifier(classifier, jobs=jobs, scheduler=scheduler, graded=False)
    by_llm: dict[str, list[dict[str, float]]] = {}
    with open_cases(rollouts, PROBE, manifest) as cases:
        for key, measured in measurer.measure_all(cases).items():
            by_llm.setdefault(reference_key(key), []).append(measured.values)

    few = ", ".join(f"{llm} has {len(rows)}" for llm, rows in by_llm.items() if len(rows) < MIN_REFERENCE_CASES)
    fitted = {llm: fit_reference(feature_matrix(rows)) for llm, rows in by_llm.items()}
    usual = {llm: values for llm, values in fitted.items() if values}
    if not usual:
        raise UserError(f"Calibration needs {MIN_REFERENCE_CASES} cases of an LLM, and {few}. Sample more problems.")
    if few:
        log.warning("Left out for having fewer than %d cases: %s.", MIN_REFERENCE_CASES, few)
    calibrated = classifier.with_references(usual)
    save_classifier(calibrated, out)

    rows = []
    for llm in usual:
        for feature, value in calibrated.references.get(llm, {}).items():
            rows.append((llm, len(by_llm[llm]), feature, value))
    return pl.DataFrame(rows, schema=["llm", "cases", "feature", "usual_value"], orient="row")


def main(**arguments: Any) -> None:
    """Teach a classifier the usual values of a new LLM, from unlabelled rollouts."""
    print_table(calibrate(**arguments))
