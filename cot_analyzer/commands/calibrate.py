"""`calibrate`: teaches a classifier an LLM's usual values, from unlabelled rollouts."""

import logging
from pathlib import Path

import polars as pl

from cot_analyzer.analysis.measuring import measure_cases, needs_of
from cot_analyzer.errors import UserError
from cot_analyzer.io.outputs import check_outputs, reusable
from cot_analyzer.io.rollouts import open_cases
from cot_analyzer.io.tables.files import PathLike, Source, Sources
from cot_analyzer.records import PROBE
from cot_analyzer.runs.settings import resolve_model, save_model
from cot_analyzer.verdict.classifier import MODEL_FILE, SHIPPED
from cot_analyzer.verdict.inputs import MIN_REFERENCE_CASES, feature_matrix, fit_reference, reference_key

log = logging.getLogger(__name__)


def calibrate(
    rollouts: Sources,
    out: PathLike,
    *,
    model: PathLike | None = None,
    manifest: Source | None = None,
    jobs: int | None = None,
    scheduler: str | None = None,
) -> pl.DataFrame:
    """Saves a copy of the classifier in the folder `out`, and returns the reference values that it gained.

    The cases should be like those to be scored: a verdict then says how a case stands among them.

    Columns: `llm`, `cases`, `feature`, `usual_value`.
    """
    rollouts = reusable(rollouts)
    check_outputs([Path(out, MODEL_FILE)], rollouts, [manifest], [model or SHIPPED])
    classifier = resolve_model(model)
    by_llm: dict[str, list[dict[str, float]]] = {}
    with open_cases(rollouts, PROBE, manifest) as cases:
        for key, measured in measure_cases(cases, *needs_of([classifier]), jobs, scheduler).items():
            by_llm.setdefault(reference_key(key), []).append(measured.values)
    few = ", ".join(f"{llm} has {len(rows)}" for llm, rows in by_llm.items() if len(rows) < MIN_REFERENCE_CASES)
    fitted = {llm: fit_reference(feature_matrix(rows)) for llm, rows in by_llm.items()}
    usual = {llm: values for llm, values in fitted.items() if values}
    if not usual:
        raise UserError(f"Calibration needs {MIN_REFERENCE_CASES} cases of an LLM, and {few}. Sample more problems.")
    if few:
        log.warning("Left out for having fewer than %d cases: %s.", MIN_REFERENCE_CASES, few)
    calibrated = classifier.with_references(usual)
    save_model(calibrated, out)
    rows = [(llm, len(by_llm[llm]), *item) for llm in usual for item in calibrated.references.get(llm, {}).items()]
    return pl.DataFrame(rows, schema=["llm", "cases", "feature", "usual_value"], orient="row")
