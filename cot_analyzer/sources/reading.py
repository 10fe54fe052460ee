"""Chooses the source of a file from its first row, and turns its rows into rollouts."""

import logging
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from functools import cached_property
from itertools import chain
from typing import Any, NamedTuple

from cot_analyzer.errors import UserError
from cot_analyzer.records import Rollout
from cot_analyzer.sources import inspect_logs, lm_eval_logs
from cot_analyzer.sources.api_replies import Reply, failure_of, is_error, is_reply, is_request
from cot_analyzer.sources.joining import Joiner
from cot_analyzer.sources.predictions import is_prediction, rollout_from_prediction
from cot_analyzer.sources.rollout_rows import COLUMNS, OPTION_COLUMNS, rollout_from_row
from cot_analyzer.tables.files import TABLE_ENDINGS, Input, ending
from cot_analyzer.tables.formats import scan_rows
from cot_analyzer.tables.mapping import ColumnMap
from cot_analyzer.tables.rows import Row
from cot_analyzer.tables.skipping import BadRows

log = logging.getLogger(__name__)

Entry = Rollout | Reply | str | None
"""A rollout, a reply that waits for its request, the reason why a request failed, or None for a request."""


class File:
    """One input while it is read. Each method that takes a row is the reader of one source."""

    def __init__(self, item: Input, joiner: Joiner) -> None:
        self.item, self._joiner = item, joiner
        self.mapping = ColumnMap(item.table, (*COLUMNS, "custom_id", "options"))
        self.lacks_llm = False

    def rows(self) -> Iterator[Row | UserError]:
        """An Inspect log gives a row per sample."""
        if self.item.path and ending(self.item.path) == inspect_logs.ENDING:
            yield from inspect_logs.archive_samples(self.item.path)
            return
        for row in scan_rows(self.item.source, self.mapping.known):
            if not (isinstance(row, Row) and inspect_logs.is_log(row)):
                yield row
            elif row.cells.get("samples") or self.item.named:
                yield from inspect_logs.samples_in(row)

    def inspect_sample(self, row: Row) -> Iterable[Entry]:
        records = inspect_logs.records_of(row)
        return [records] if isinstance(records, str) else self._logged(row, records)

    def harness_sample(self, row: Row) -> Iterable[Entry]:
        rollouts = self._logged(row, self._harness.records_of(row))
        self.lacks_llm |= any(rollout.key.model_id == lm_eval_logs.UNKNOWN_MODEL for rollout in rollouts)
        return rollouts

    def prediction(self, row: Row) -> Iterable[Entry]:
        return [rollout_from_prediction(self.mapping.apply(row), self.item.path, self.mapping.cells(row))]

    def request_or_reply(self, row: Row) -> Iterable[Entry]:
        row = self.mapping.apply(row)
        if is_reply(row):
            self._joiner.add_reply(row)
            failure = failure_of(row)
            if failure:
                return [failure]
            reply = Reply.of(row, self.item.path)
            return [reply, *reply.failures]
        if not is_request(row):
            raise row.error("this is neither a request nor a reply, unlike the file's first row.")
        self._joiner.add_request(row, self.item.path)
        return [None]

    def record(self, row: Row) -> Iterable[Entry]:
        is_list = isinstance(self.mapping.cells(row).get("text"), list)
        row = self.mapping.apply(row)
        if is_list:
            return [rollout_from_row(each) for each in _samples(row)] or [f"{row.where}: its list of samples is empty"]
        return [failure_of(row) if is_error(row) and not row.text("text") else rollout_from_row(row)]

    @cached_property
    def _harness(self) -> lm_eval_logs.SampleLog:
        return lm_eval_logs.SampleLog(self.item.path)

    def _logged(self, row: Row, records: list[dict[str, Any]]) -> list[Rollout]:
        """The manifest and the mapping overrule what another tool's log says."""
        listed = [record | self._joiner.cells_for(self.item.path) for record in records]
        mapped = [self.mapping.cells(Row(row.where, row.cells | record)) for record in records]
        return [rollout_from_row(Row(row.where, cells | own)) for cells, own in zip(listed, mapped, strict=True)]


class Source(NamedTuple):
    recognises: Callable[[Row], bool]
    reads: Callable[[File, Row], Iterable[Entry]]


def _is_of_an_api(row: Row) -> bool:
    """Of all replies, only SGLang's has a `text`, as our record does."""
    return ("text" not in row.cells or "meta_info" in row.cells) and (is_reply(row) or is_request(row))


# By the name that --format takes. The first that recognises a file's first row reads all its rows.
SOURCES = {
    "inspect": Source(inspect_logs.is_sample, File.inspect_sample),
    "lm-eval": Source(lm_eval_logs.is_sample, File.harness_sample),
    "predictions": Source(is_prediction, File.prediction),
    "api": Source(_is_of_an_api, File.request_or_reply),
    "rollouts": Source(lambda row: "text" in row.cells or bool(row.cells.get("reasoning")), File.record),
}


def entries(item: Input, joiner: Joiner, bad: BadRows) -> Iterator[Entry]:
    """Nothing for a file that was found in a folder and holds something else."""
    file = File(item, joiner)
    source, rows = _source_and_rows(file)
    if source is None:
        return
    for row in rows:
        found: Iterable[Entry] = ()
        with bad.guard(item):
            if isinstance(row, UserError):
                raise row
            found = source.reads(file, row)
        yield from found
    file.mapping.check_met()
    if file.lacks_llm:
        log.warning("%s does not name its LLM, so model_id is `unknown`. Use --set model_id=NAME.", item)


def would_be_read(item: Input) -> bool:
    """Whether a command that takes rollouts would use this file. A damaged one may be the only copy of something."""
    try:
        return _source_and_rows(File(item, Joiner(None)))[0] is not None
    except UserError:
        return True


def _source_and_rows(file: File) -> tuple[Source | None, Iterator[Row | UserError]]:
    """A row that is malformed, or holds only an error, could be of any source, and is passed over."""
    item, chosen = file.item, file.item.table.format
    if chosen and chosen not in SOURCES:
        raise UserError(f"There is no format {chosen}. Choose from {', '.join(SOURCES)}.")
    if item.path and not item.named and ending(item.path) not in (*TABLE_ENDINGS, inspect_logs.ENDING):
        return None, iter(())
    rows, seen, first = file.rows(), [], None
    for row in rows:
        seen.append(row)
        if isinstance(row, Row) and not (is_error(row) and "text" not in row.cells and "custom_id" not in row.cells):
            first = Row(row.where, row.cells | file.mapping.cells(row))
            break
        if isinstance(row, UserError) and not item.table.skip_bad_rows:
            break
    if not seen and item.named:
        raise UserError(f"{item} is empty: it has no rows. Check how it was written.")
    if first is None:
        return SOURCES["rollouts"] if seen else None, chain(seen, rows)
    found = next((source for source in SOURCES.values() if source.recognises(first)), None)
    # A list of a server's models lies beside many saved replies.
    if found is None and (not item.named or first.cells.get("object") == "list"):
        return None, rows
    if found is None and not chosen:
        file.mapping.check_met()
    return SOURCES[chosen] if chosen else found or SOURCES["rollouts"], chain(seen, rows)


def _samples(row: Row) -> list[Row]:
    """A row per item of `text`. Other lists of that length go along, but not the parts of one problem or answer."""
    count = len(row.cells["text"])
    lists = {name: cell for name, cell in row.cells.items() if isinstance(cell, list) and len(cell) == count}
    for name in ("gold", *OPTION_COLUMNS):
        if name in lists and any(item != lists[name][0] for item in lists[name]):
            del lists[name]
    return [replace(row, cells=row.cells | {name: cell[i] for name, cell in lists.items()}) for i in range(count)]
