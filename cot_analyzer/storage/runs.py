"""The folder of a rollout run: its settings, the rollouts made so far, and what resuming needs."""

import json
import secrets
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

import polars as pl
from filelock import FileLock, Timeout

from cot_analyzer.errors import UserError
from cot_analyzer.records import CaseKey, Rollout, by_case
from cot_analyzer.storage.atomic import PARTIAL, write_text
from cot_analyzer.storage.rollout_rows import COLUMNS, rollout_frame, rollout_from_row
from cot_analyzer.storage.tables import read_rows
from cot_analyzer.storage.writing import write_table

RUN_FORMAT = 1
RUN_FILE = "run.json"
REWRITES_FILE = "rewrites.json"
FAILURES_FILE = "failures.json"
BOOKKEEPING = (RUN_FILE, REWRITES_FILE, FAILURES_FILE)
# A finished rollout waits at most this long to be saved.
SAVE_SECONDS = 2.0


class RunFolder:
    """Rollouts go into `part-*.parquet` files, each written whole, so a kill leaves only complete rows."""

    def __init__(self, path: Path, settings: Mapping[str, Any]) -> None:
        self.path = path
        self._unsaved: list[Rollout] = []
        self._saved_at = 0.0
        self._parts = len(self.parts())
        wanted = json.loads(json.dumps(settings))
        self._record = self.read_json(RUN_FILE) or {
            "cot_run_format": RUN_FORMAT,
            "settings": wanted,
            "llms": {},
        }
        if self._record.get("cot_run_format") != RUN_FORMAT:
            raise UserError(f"{path / RUN_FILE} is not from this release of cot-analyzer. Choose another --out.")
        if self._parts and not (path / RUN_FILE).exists():
            raise UserError(f"{path} holds rollouts but no {RUN_FILE} with their settings. Choose another --out.")
        if not self._parts and not (path / REWRITES_FILE).exists():
            self._record |= {"settings": wanted, "llms": {}}
        if changed := list(_differences(self._record["settings"], wanted)):
            raise UserError(
                f"{path} was sampled with other settings: {'; '.join(changed[:5])}. "
                "Use the same settings to resume it, or choose another --out."
            )

    def parts(self) -> list[Path]:
        return sorted(self.path.glob("part-*.parquet"))

    def saved(self) -> dict[CaseKey, list[Rollout]]:
        """Without their logprobs, which resuming has no use for."""
        rollouts = (rollout_from_row(row) for part in self.parts() for row in read_rows(part, COLUMNS))
        return by_case(replace(r, tokens=None, logprobs=None, top_logprobs=None) for r in rollouts)

    def note_engine(self, model_id: str, description: Mapping[str, str]) -> None:
        """Records each set of versions that sampled this LLM."""
        seen = self._record["llms"].setdefault(model_id, [])
        for name in ("logprobs_mode", "dtype"):
            if seen and seen[0].get(name) != description.get(name):
                raise UserError(
                    f"{self.path} was sampled with {name} {seen[0].get(name)}, not {description.get(name)}. "
                    "Choose another --out."
                )
        if not any(description.items() <= known.items() for known in seen):
            seen[:] = [
                *(known for known in seen if not known.items() <= description.items()),
                dict(description),
            ]
        self.write_json(RUN_FILE, self._record)

    def add(self, rollouts: list[Rollout]) -> None:
        self._unsaved += rollouts
        if time.monotonic() - self._saved_at >= SAVE_SECONDS:
            self.save()

    def save(self) -> None:
        batch, self._unsaved = self._unsaved, []
        if batch:
            name = f"part-{self._parts:06d}-{secrets.token_hex(3)}.parquet"
            # Only `rescore` fills that column. Without it, all parts of a folder have one schema, whatever their age.
            write_table(rollout_frame(batch, pl.Float32).drop("logprobs_model"), self.path / name)
            self._parts += 1
            self._saved_at = time.monotonic()

    def read_json(self, name: str) -> dict[str, Any]:
        path = self.path / name
        try:
            return dict(json.loads(path.read_text(encoding="utf-8"))) if path.exists() else {}
        except (ValueError, TypeError) as error:
            raise UserError(f"{path} is damaged ({error}). Restore it, or choose another --out.") from error

    def write_json(self, name: str, content: Mapping[str, Any]) -> None:
        write_text(self.path / name, json.dumps(content, indent=1, ensure_ascii=False) + "\n")


@contextmanager
def open_run(path: Path, settings: Mapping[str, Any]) -> Iterator[RunFolder]:
    """Holds the folder's lock, and saves what is pending however the block ends."""
    try:
        path.mkdir(parents=True, exist_ok=True)
        lock = FileLock(path / ".lock").acquire(timeout=0)
    except Timeout:
        raise UserError(f"Another run is writing to {path}. Wait for it, or choose another --out.") from None
    except OSError as error:
        raise UserError(f"Cannot use {path} as a folder: {error.strerror}. Choose another --out.") from error
    with lock:
        for leftover in path.glob(f".*{PARTIAL}"):
            leftover.unlink()
        folder = RunFolder(path, settings)
        try:
            yield folder
        finally:
            folder.save()


def _differences(old: Any, new: Any, name: str = "") -> Iterator[str]:
    if isinstance(old, dict) and isinstance(new, dict):
        for key in sorted(old.keys() | new.keys()):
            yield from _differences(old.get(key), new.get(key), f"{name}.{key}".lstrip("."))
    elif old != new:
        yield f"{name} was {str(old)[:60]}, and is now {str(new)[:60]}"
