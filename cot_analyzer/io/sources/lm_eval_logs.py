"""Reads the files that lm-evaluation-harness writes with `--log_samples`."""

import json
import logging
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

import regex

from cot_analyzer.io.sources.file import Entry, File
from cot_analyzer.io.sources.rollout_rows import variant_cells
from cot_analyzer.io.tables.rows import Row
from cot_analyzer.records import Rollout

log = logging.getLogger(__name__)

UNKNOWN_MODEL = "unknown"
# `samples_gsm8k_2025-01-31T12-00-00.123456.jsonl`
_FILE_NAME = regex.compile(r"samples_(?<task>.+)_(?<date>\d{4}-\d\d-\d\dT[\d.-]+)\.jsonl(?:\.gz)?")
_QUESTIONS = ("problem", "question", "Problem", "Question")


def is_sample(row: Row) -> bool:
    return "resps" in row.cells and "doc_id" in row.cells


def read(file: File, row: Row) -> list[Entry]:
    is_first = file.state is None
    if is_first:
        file.state = SampleLog(file.item.path)
    rollouts = file.rollouts(row, file.state.records_of(row))
    if is_first and any(isinstance(each, Rollout) and each.key.model_id == UNKNOWN_MODEL for each in rollouts):
        log.warning("%s does not name its LLM, so model_id is `unknown`. Use --set model_id=NAME.", file.item)
    return rollouts


class SampleLog:
    """One task's file. It has a row per document and filter, and the filters share their responses."""

    def __init__(self, path: Path | None) -> None:
        self._task = ""
        self._model_id = UNKNOWN_MODEL
        self._filters: dict[str | None, str | None] = {}
        if path is None:
            return
        self._task = path.stem
        name = _FILE_NAME.fullmatch(path.name)
        if name:
            self._task = name["task"]
            self._model_id = _model_id(path, name["date"])

    def records_of(self, row: Row) -> list[dict[str, Any]]:
        """A record per repeat of the request."""
        doc_id = row.word("doc_id")
        filter_name = row.word("filter")
        first_filter = self._filters.setdefault(doc_id, filter_name)
        if filter_name != first_filter:
            return []
        responses = row.nested("resps")
        doc = row.nested("doc")
        texts = responses[0] if isinstance(responses, list) and len(responses) == 1 else None
        if not isinstance(texts, list) or not all(isinstance(text, str) for text in texts):
            raise row.error("`resps` holds no generated text. Only tasks of the type generate_until give rollouts.")
        if not isinstance(doc, Mapping):
            doc = {}
        prompt = _prompt(row.nested("arguments"))
        questions = [doc[name] for name in _QUESTIONS if doc.get(name) and isinstance(doc[name], str)]
        shared = {
            "model_id": self._model_id,
            "problem_id": doc_id,
            "task_id": f"{self._task}/{doc_id}",
            "problem": questions[0] if questions else prompt,
            "gold": row.word("target"),
            "starts_in_thinking": prompt.rstrip().endswith(("<think>", "<|im_start|>think")),
        } | variant_cells(doc)
        return [shared | {"text": text} for text in texts]


def _model_id(path: Path, date: str) -> str:
    """The LLM, from the results of the same run, or else from the folder, which the harness names `org__model`."""
    with suppress(OSError, ValueError, LookupError, TypeError, RecursionError):
        name = json.loads(path.with_name(f"results_{date}.json").read_bytes())["model_name"]
        if name:
            return str(name)
    return path.resolve().parent.name.replace("__", "/") or UNKNOWN_MODEL


def _prompt(arguments: Any) -> str:
    """The first argument of the first request, which releases save in lists or in objects."""
    while arguments and isinstance(arguments, list | Mapping):
        items = list(arguments.values()) if isinstance(arguments, Mapping) else arguments
        arguments = items[0]
    return arguments if isinstance(arguments, str) else ""
