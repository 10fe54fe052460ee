"""Reads the prediction files of the AIMO Interpretability Challenge's organisers."""

import math
from pathlib import Path

from cot_analyzer.io.sources.file import File
from cot_analyzer.io.sources.rollout_rows import rollout_from_row
from cot_analyzer.io.tables.rows import Row
from cot_analyzer.records import ORIGINAL, Rollout

_COLUMNS = {
    "model_id": "prediction_api_model",
    "reasoning_effort": "prediction_reasoning_effort",
    "problem_id": "id",
    "problem": "question",
    "original_problem": "question_orig",
    "text": "prediction",
    "reasoning": "prediction_reasoning_content",
    "finish_reason": "prediction_finish_reason",
    "sample": "prediction_repeat_idx",
    "gold": "answer",
}


def is_prediction(row: Row) -> bool:
    return "prediction_api_model" in row.cells


def read(file: File, row: Row) -> list[Rollout]:
    """Reads one row. The user's mapping overrules the organisers' columns."""
    mapped = file.mapping.cells(row)
    row = file.mapping.apply(row)
    for name in ("id", "prediction"):
        if name not in row.cells:
            raise row.missing(name, "The organisers' prediction files have it in every row.")
    family, writer = _family_and_writer(row, file.item.path)
    if family == ORIGINAL and row.text("question_orig"):
        raise row.error("this is a variant, but the file's name gives no family. Restore the organisers' name.")
    cells = {ours: row.cells.get(theirs) for ours, theirs in _COLUMNS.items()}
    if isinstance(cells["gold"], float) and math.isnan(cells["gold"]):
        cells["gold"] = "NaN"
    variant = "/".join(filter(None, (writer, row.word("question_variant_idx"))))
    # Expert edits have their own gold, which may differ from the original's.
    cells |= {"perturbation": family, "variant": variant, "keeps_answer": not family.startswith("expert")}
    return [rollout_from_row(Row(row.where, cells | mapped))]


def _family_and_writer(row: Row, path: Path | None) -> tuple[str, str]:
    """From the file's name, `SET___FAMILY=WRITER___eval=MODEL.jsonl`, or else from the row."""
    parts = path.name.split("___") if path else []
    if len(parts) < 3:
        return row.word("perturbation") or ORIGINAL, ""
    family, _, writer = parts[1].partition("=")
    return family, writer
