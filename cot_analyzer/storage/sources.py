"""Tells row by row which format a file is in, and turns it into rollouts."""

import logging
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from itertools import chain
from typing import Any

from cot_analyzer.errors import UserError
from cot_analyzer.records import Rollout
from cot_analyzer.storage import inspect_logs, lm_eval_logs
from cot_analyzer.storage.api_replies import Joiner, Reply, failure_of, is_reply, is_request
from cot_analyzer.storage.files import TABLE_ENDINGS, Input, ending
from cot_analyzer.storage.mapping import ColumnMap
from cot_analyzer.storage.predictions import is_prediction, rollout_from_prediction
from cot_analyzer.storage.rollout_rows import COLUMNS, rollout_from_row
from cot_analyzer.storage.rows import Row
from cot_analyzer.storage.skipping import BadRows
from cot_analyzer.storage.tables import scan_rows

log = logging.getLogger(__name__)

Entry = Rollout | Reply | str | None
"""A rollout, a reply that waits for its request, the reason why a request failed, or None for a request."""


def entries(item: Input, joiner: Joiner, bad: BadRows) -> Iterator[Entry]:
    """Nothing for a file that was found in a folder and holds something else."""
    if item.path and not item.named and ending(item.path) not in (*TABLE_ENDINGS, inspect_logs.ENDING):
        return
    reader = _Reader(item, joiner)
    rows = reader.rows()
    first = next(rows, None)
    if first is None and item.named:
        raise UserError(f"{item} is empty: it has no rows. Check how it was written.")
    if first is None or (isinstance(first, Row) and reader.holds_something_else(first)):
        return
    for row in chain([first], rows):
        found: list[Entry] = []
        with bad.guard(item):
            if isinstance(row, UserError):
                raise row
            found = reader.entries(row)
        yield from found
    reader.finish()


class _Reader:
    def __init__(self, item: Input, joiner: Joiner) -> None:
        self._item, self._joiner = item, joiner
        self._mapping = ColumnMap(item.table, (*COLUMNS, "custom_id", "options"))
        self._harness = lm_eval_logs.SampleLog(item.path)
        self._counts: Counter[str] = Counter()

    def rows(self) -> Iterator[Row | UserError]:
        path = self._item.path
        if path and ending(path) == inspect_logs.ENDING:
            yield from inspect_logs.archive_samples(path)
            return
        for row in scan_rows(self._item.source, self._mapping.known):
            if not (isinstance(row, Row) and inspect_logs.is_log(row)):
                yield row
            elif row.cells.get("samples") or self._item.named:
                yield from inspect_logs.samples_in(row)

    def holds_something_else(self, first: Row) -> bool:
        known = (is_prediction, is_reply, is_request, inspect_logs.is_sample, lm_eval_logs.is_sample)
        cells = first.cells | self._mapping.cells(first)
        if "text" in cells or any(recognises(first) for recognises in known):
            return False
        return cells.get("object") == "list" or not (self._item.named or cells.get("reasoning"))

    def entries(self, row: Row) -> list[Entry]:
        try:
            return self._entries(row)
        except UserError as error:
            # A misspelt name in the mapping shows first as a missing column of ours.
            raise (self._mapping.unmet() if "there is no `" in str(error) else None) or error from None

    def finish(self) -> None:
        if error := self._mapping.unmet():
            raise error
        if self._counts[lm_eval_logs.UNKNOWN_MODEL]:
            log.warning("%s does not name its LLM, so model_id is `unknown`. Use --set model_id=NAME.", self._item)

    def _entries(self, row: Row) -> list[Entry]:
        path = self._item.path
        if inspect_logs.is_sample(row):
            records = inspect_logs.records_of(row)
            return [records] if isinstance(records, str) else self._logged(row, records)
        if lm_eval_logs.is_sample(row):
            return self._logged(row, self._harness.records_of(row))
        mapped, row = self._mapping.cells(row), self._mapping.apply(row)
        if is_prediction(row):
            return [rollout_from_prediction(row, path, mapped)]
        if "text" in row.cells and (not row.cells.get("error") or row.text("text")):
            return self._samples(row) if isinstance(mapped.get("text"), list) else [rollout_from_row(row)]
        if is_reply(row):
            self._joiner.add_reply(row)
            return [failure_of(row) or Reply.of(row, path)]
        if is_request(row):
            self._joiner.add_request(row, path)
            return [None]
        return [rollout_from_row(row)]

    def _logged(self, row: Row, records: list[dict[str, Any]]) -> list[Entry]:
        """The manifest and the mapping overrule what another tool's log says."""
        found: list[Entry] = []
        for record in records:
            cells = record | self._joiner.cells_for(self._item.path)
            cells |= self._mapping.cells(Row(row.where, row.cells | record))
            found.append(rollout := rollout_from_row(Row(row.where, cells)))
            self._counts[rollout.key.model_id] += 1
        return found

    @staticmethod
    def _samples(row: Row) -> list[Entry]:
        """A row whose mapped `text` is a list holds a sample per item. Its other lists of that length go along."""
        texts = row.cells["text"]
        lists = {n: cell for n, cell in row.cells.items() if isinstance(cell, list) and len(cell) == len(texts)}
        rows = [replace(row, cells=row.cells | {n: cell[i] for n, cell in lists.items()}) for i in range(len(texts))]
        return [rollout_from_row(each) for each in rows] or [f"{row.where}: its list of samples is empty"]
