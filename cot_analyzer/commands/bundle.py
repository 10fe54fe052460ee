"""`bundle`: a classifier to a Codabench ZIP, and its check."""

import json
import logging
import zipfile
from pathlib import Path

import polars as pl

from cot_analyzer.codabench.budget import Budget
from cot_analyzer.codabench.entry import SETTINGS_FILE
from cot_analyzer.codabench.packaging.build import build
from cot_analyzer.codabench.packaging.check import CheckCase, check, load_online, runtime_python
from cot_analyzer.errors import UserError
from cot_analyzer.io.cache import cache_folder
from cot_analyzer.io.progress import progress
from cot_analyzer.io.tables.files import PathLike, Sources, expand
from cot_analyzer.io.tables.rows import Row
from cot_analyzer.io.tables.skipping import BadRows
from cot_analyzer.records import DEFAULT_EFFORT
from cot_analyzer.runs.settings import resolve_model
from cot_analyzer.verdict.classifier import SHIPPED_FOR_BUNDLE

log = logging.getLogger(__name__)

STAND_IN_LLM = "HuggingFaceTB/SmolLM2-135M-Instruct"
_PROBLEMS = (
    "Mia packs 6 boxes with 4 candles in each. How many candles does she pack?",
    "Let $n$ be the integer with $3n + 2 = 17$. Find $n$.",
)


def bundle(
    out: PathLike,
    *,
    track: str = "main",
    model: PathLike | None = None,
    call_seconds: float = Budget.call_seconds,
    run_seconds: float = Budget.run_seconds,
) -> pl.DataFrame:
    """Writes the ZIP, and returns the labelled data that its classifier was trained on.

    Columns: `labels`, `cases`, `spurious`, `llms`, `label_families`.
    """
    classifier = resolve_model(model or SHIPPED_FOR_BUNDLE)
    if not classifier.training.get("for_bundle"):
        log.warning(
            "This classifier was not trained with --for-bundle. Its probes stop at %d tokens, and it will call "
            "a case not robust wherever no answer leads by then.",
            classifier.recipe.sampling.max_tokens,
        )
    # The small track has four LLMs; the main one adds gpt-oss at three efforts.
    build(classifier, track, Path(out), Budget(call_seconds, run_seconds, calls=4 if track == "small" else 7))
    log.info("Packed %s into %s, for the %s track.", model or "the shipped bundle classifier", out, track)
    return pl.DataFrame(classifier.training.get("data", []), strict=False)


def check_bundle(
    archive: PathLike,
    *,
    cases: Sources | None = None,
    labels: Sources | None = None,
    llm: str | None = None,
    runtime: PathLike | None = None,
) -> pl.DataFrame:
    """A row per way of calling the bundle. It passes if `invalid` and `fallbacks` are all 0.

    `cases` has `model_id` and `problem`, with `is_robust` there or by `id` in `labels`. `llm` replaces their
    LLMs. Without cases, two problems are put to a small LLM.
    """
    try:
        with zipfile.ZipFile(archive) as packed:
            budget = Budget(**json.loads(packed.read(SETTINGS_FILE))["budget"]).with_environment()
    except (OSError, KeyError, zipfile.BadZipFile) as error:
        raise UserError(f"{archive} is not a bundle from cot-analyzer ({error}).") from error
    if cases is None:
        chosen = [CheckCase(llm or STAND_IN_LLM, DEFAULT_EFFORT, problem) for problem in _PROBLEMS]
    else:
        known = {row.word("id"): row.flag("is_robust") for row in _rows(labels)} if labels is not None else {}
        chosen = [_case(row, known, llm) for row in _rows(cases)]
    python = runtime_python(Path(runtime) if runtime else cache_folder() / "runtime")
    is_stand_in = bool(llm) or cases is None
    for model_id in dict.fromkeys(case.model_id for case in chosen):
        if is_stand_in or "gpt-oss" in model_id:
            load_online(Path(archive), python, model_id, download=is_stand_in)
    with progress("Checking", 2 * len(chosen)) as advance:
        return pl.DataFrame(
            check(Path(archive), chosen, python, budget, advance), schema_overrides={"accuracy": pl.Float64}
        )


def _rows(source: Sources) -> list[Row]:
    bad = BadRows()
    rows = [row for item in expand(source) for row in bad.rows(item, ("id", *CheckCase._fields))]
    bad.report(anything_read=bool(rows))
    if not rows:
        raise UserError(f"{source} is empty: it has no rows.")
    return rows


def _case(row: Row, labels: dict[str | None, bool | None], llm: str | None) -> CheckCase:
    model_id, problem = llm or row.word("model_id"), row.text("problem")
    if not model_id or not problem:
        raise row.missing("problem" if model_id else "model_id", "Each case needs `model_id` and `problem`.")
    label = labels.get(row.word("id")) if row.word("id") in labels else row.flag("is_robust")
    return CheckCase(model_id, row.word("reasoning_effort") or DEFAULT_EFFORT, problem, label)
