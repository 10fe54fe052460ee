"""`run-variants.jsonl`: the variants that a run has planned, so that it resumes with the same ones."""

import json
import os
from collections.abc import Sequence
from pathlib import Path

from cot_analyzer.errors import UserError
from cot_analyzer.io.run_record import VARIANTS_FILE
from cot_analyzer.records import Variant


class KeptVariants:
    """The variants that a run planned, a line per case.

    Lines are only appended; one that a kill tore is overwritten.
    """

    def __init__(self, folder: Path) -> None:
        self._path = folder / VARIANTS_FILE
        self._starts: dict[str, int] = {}
        self._unsaved: dict[str, list[Variant]] = {}
        self._end = 0
        if self._path.exists():
            with self._path.open("rb") as file:
                for number, line in enumerate(file, 1):
                    if line.endswith(b"\n"):
                        self._starts[self._key_of(line, number)] = self._end
                        self._end += len(line)

    def get(self, key: str) -> list[Variant] | None:
        if key not in self._starts:
            return self._unsaved.get(key)
        with self._path.open("rb") as file:
            file.seek(self._starts[key])
            return [Variant(**variant) for variant in json.loads(file.readline())["variants"]]

    def add(self, key: str, variants: Sequence[Variant]) -> None:
        self._unsaved[key] = list(variants)

    def save(self) -> None:
        if not self._unsaved:
            return
        starts = {}
        try:
            with self._path.open("ab") as file:
                end = file.truncate(self._end)
                for key, variants in self._unsaved.items():
                    starts[key] = end
                    line = json.dumps({"key": key, "variants": [vars(variant) for variant in variants]})
                    end += file.write(f"{line}\n".encode())
                file.flush()
                os.fsync(file.fileno())
        except OSError as error:
            raise UserError(f"Cannot write {self._path}: {error.strerror or error}.") from error
        self._starts.update(starts)
        self._end, self._unsaved = end, {}

    def _key_of(self, line: bytes, number: int) -> str:
        try:
            entry = json.loads(line)
            for variant in entry["variants"]:
                Variant(**variant)
            return str(entry["key"])
        except (ValueError, TypeError, KeyError) as error:
            raise UserError(
                f"{self._path}, line {number}: it is damaged. Restore the file, or delete it to take the variants "
                "from the saved rollouts."
            ) from error
