"""Results that can be computed again, kept on disk to save the time."""

import logging
import os
import sqlite3
import zlib
from collections.abc import Callable, Iterable, Mapping
from contextlib import closing, suppress
from pathlib import Path

log = logging.getLogger(__name__)

LOCK_SECONDS = 30
_DAMAGED = ("SQLITE_CORRUPT", "SQLITE_NOTADB", "SQLITE_ERROR")


def cache_folder() -> Path:
    if own := os.environ.get("COT_ANALYZER_CACHE"):
        return Path(own)
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "cot-analyzer"


class DiskCache:
    """Bytes by key, each with a checksum. A damaged cache starts afresh, and an unusable one costs only time."""

    def __init__(self, name: str) -> None:
        self._path = cache_folder() / f"{name}.sqlite"
        self._restarted = self._unusable = False

    def get(self, keys: Iterable[str]) -> dict[str, bytes]:
        found = {}

        def read(database: sqlite3.Connection) -> None:
            for key in keys:
                row = database.execute("SELECT CAST(vector AS BLOB), crc FROM vectors WHERE key = ?", (key,)).fetchone()
                if row and row[0] and zlib.crc32(row[0]) == row[1]:
                    found[key] = row[0]

        self._use(read)
        return found

    def put(self, entries: Mapping[str, bytes]) -> None:
        rows = [(key, value, zlib.crc32(value)) for key, value in entries.items()]
        self._use(lambda database: database.executemany("REPLACE INTO vectors VALUES (?, ?, ?)", rows))

    def _use(self, action: Callable[[sqlite3.Connection], object]) -> None:
        if self._unusable:
            return
        try:
            self._path.parent.mkdir(parents=True, exist_ok=True)
            with closing(sqlite3.connect(self._path, timeout=LOCK_SECONDS)) as database, database:
                # The journal is enough against a kill, and the checksums against a power cut.
                database.execute("PRAGMA synchronous = OFF")
                database.execute("CREATE TABLE IF NOT EXISTS vectors (key TEXT PRIMARY KEY, vector BLOB, crc INT)")
                action(database)
        except (sqlite3.Error, OSError, UnicodeError) as error:
            if self._restarted or not getattr(error, "sqlite_errorname", "").startswith(_DAMAGED):
                log.warning("Going on without the cache %s: %s. Deleting it is safe.", self._path, error)
                self._unusable = True
                return
            log.warning("The cache %s is damaged (%s), and starts afresh.", self._path, error)
            self._restarted = True
            with suppress(OSError):
                self._path.unlink()
            self._use(action)
