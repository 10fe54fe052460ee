"""Reads rollouts in whatever format they are in."""

import logging
from collections.abc import Iterator
from dataclasses import replace
from itertools import count
from pathlib import Path

from cot_analyzer.errors import UserError
from cot_analyzer.hashing import problem_id_of
from cot_analyzer.records import LABEL, PROBE, CaseKey, Rollout, by_case
from cot_analyzer.storage.api_replies import Joiner, Reply, failure_of, is_reply, is_request
from cot_analyzer.storage.files import TABLE_ENDINGS, Input, Source, Sources, ending, expand
from cot_analyzer.storage.predictions import is_prediction, rollout_from_prediction
from cot_analyzer.storage.rollout_rows import COLUMNS, UNNUMBERED, rollout_from_row
from cot_analyzer.storage.runs import BOOKKEEPING, RUN_FILE
from cot_analyzer.storage.tables import read_rows
from cot_analyzer.traces.values import canonical

log = logging.getLogger(__name__)

MAX_LISTED = 8


def read_rollouts(sources: Sources, manifest: Source | None = None) -> list[Rollout]:
    """In input order. Failed requests and files without rollouts are reported, never passed over in silence."""
    inputs = [item for item in expand(sources) if not _is_bookkeeping(item)]
    joiner = Joiner(manifest)
    entries: list[Rollout | Reply] = []
    failures: list[str] = []
    skipped = []
    for item in inputs:
        found = list(_entries(item, joiner))
        entries += [entry for entry in found if isinstance(entry, Rollout | Reply)]
        failures += [entry for entry in found if isinstance(entry, str)]
        if not found:
            skipped.append(str(item))
    if skipped:
        log.info("Skipped, since they hold no rollouts: %s.", _some(skipped, ", "))
    if failures:
        log.warning("%d requests failed and gave no rollout:\n  %s", len(failures), _some(failures, "\n  "))
    if not entries:
        cause = "every request failed" if failures else "give the replies, in a format from docs/formats.md"
        raise UserError(f"No rollouts in {_some([str(i) for i in inputs], ', ') or 'that folder'}: {cause}.")
    rollouts = [r for entry in entries for r in (joiner.rollouts(entry) if isinstance(entry, Reply) else [entry])]
    joiner.report()
    return _numbered(rollouts)


def read_cases(sources: Sources, role: str | None, manifest: Source | None = None) -> dict[CaseKey, list[Rollout]]:
    """Each case's rollouts of that role or of none; all, if `role` is None. One given twice counts once."""
    rollouts = read_rollouts(sources, manifest)
    usable = [rollout for rollout in rollouts if role is None or rollout.role in (role, None)]
    if not usable:
        other = LABEL if role == PROBE else PROBE
        raise UserError(f"Every rollout has the role `{other}`, and this command reads those of role `{role}`.")
    unique = {(rollout.key, rollout.fingerprint): rollout for rollout in usable}
    if repeats := len(usable) - len(unique):
        log.warning("%d rollouts repeat another one, sample number and text alike. Each counts once.", repeats)
    cases = by_case(unique.values())
    for key, case in cases.items():
        if len(golds := {canonical(r.gold) for r in case if r.is_original and r.gold}) > 1:
            raise UserError(
                f"The originals of {key.problem_id} ({key.model_id}) have {len(golds)} different gold answers. "
                "Give each problem its own `problem_id`, or name the `perturbation` of its variants."
            )
    if mixed := [
        k
        for k, case in cases.items()
        if len({problem_id_of(r.problem) for r in case if r.is_original and r.problem}) > 1
    ]:
        log.warning(
            "In %d cases, such as %s, the originals differ in their text. Is an id used twice?",
            len(mixed),
            mixed[0].problem_id,
        )
    if without := len({rollout.key for rollout in rollouts}) - len(cases):
        log.info("%d cases are left out, since they have no %s rollouts.", without, role)
    return cases


def _is_bookkeeping(item: Input) -> bool:
    path = item.source
    return isinstance(path, Path) and path.name in BOOKKEEPING and path.with_name(RUN_FILE).exists()


def _entries(item: Input, joiner: Joiner) -> Iterator[Rollout | Reply | str | None]:
    """Per row: a rollout, a reply, the reason why a request failed, or None for a request."""
    path = item.source if isinstance(item.source, Path) else None
    if path and not item.named and ending(path) not in TABLE_ENDINGS:
        return
    rows = 0
    for rows, row in enumerate(read_rows(item.source, COLUMNS), 1):
        if is_prediction(row):
            yield rollout_from_prediction(row, path)
        elif "text" in row.cells and (row.cells["text"] or not row.cells.get("error")):
            yield rollout_from_row(row)
        elif is_reply(row):
            joiner.add_reply(row)
            yield failure_of(row) or Reply.of(row, path)
        elif is_request(row):
            joiner.add_request(row, path)
            yield None
        elif rows == 1 and (row.cells.get("object") == "list" or not (item.named or row.cells.get("reasoning"))):
            return
        else:
            yield rollout_from_row(row)
    if item.named and not rows:
        raise UserError(f"{item} is empty: it has no rows. Check how it was written.")


def _numbered(rollouts: list[Rollout]) -> list[Rollout]:
    """Gives each rollout without a sample number the lowest that its variant has free."""
    taken = {(rollout.key, rollout.slot) for rollout in rollouts}
    counters: dict[object, Iterator[int]] = {}
    for index, rollout in enumerate(rollouts):
        if rollout.sample == UNNUMBERED:
            key, variant = rollout.key, rollout.slot[:2]
            free = (n for n in counters.setdefault((key, variant), count()) if (key, (*variant, n)) not in taken)
            rollouts[index] = replace(rollout, sample=next(free))
    return rollouts


def _some(items: list[str], joint: str) -> str:
    more = [f"and {len(items) - MAX_LISTED} more"] if len(items) > MAX_LISTED else []
    return joint.join(items[:MAX_LISTED] + more)
