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
# Damage shows as almost any error. These are the ones that say nothing about the file.
_NO_DAMAGE = ("SQLITE_BUSY", "SQLITE_LOCKED", "SQLITE_FULL", "SQLITE_IOERR", "SQLITE_CANTOPEN")


def cache_folder() -> Path:
    own = os.environ.get("COT_ANALYZER_CACHE")
    if own:
        return Path(own)
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "cot-analyzer"


class DiskCache:
    """Bytes by key, each with a checksum. A damaged cache starts afresh, and an unusable one costs only time."""

    def __init__(self, name: str) -> None:
        self._path = cache_folder() / f"{name}.sqlite"
        self._restarted = self._unusable = False

    def get(self, keys: Iterable[str]) -> dict[str, bytes]:
        found, keys = {}, list(keys)

        def read(database: sqlite3.Connection) -> None:
            for key in keys:
                row = database.execute("SELECT CAST(vector AS BLOB), crc FROM vectors WHERE key = ?", (key,)).fetchone()
                if row and row[0] and _checksum(key, row[0]) == row[1]:
                    found[key] = row[0]

        self._use(read)
        return found

    def put(self, entries: Mapping[str, bytes]) -> None:
        rows = [(key, value, _checksum(key, value)) for key, value in entries.items()]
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
        except (sqlite3.Error, OSError, UnicodeError, MemoryError) as error:
            sound = isinstance(error, OSError) or getattr(error, "sqlite_errorname", "").startswith(_NO_DAMAGE)
            if sound or self._restarted:
                log.warning("Going on without the cache %s: %s. Deleting it is safe.", self._path, error)
                self._unusable = True
                return
            log.warning("The cache %s is damaged (%s), and starts afresh.", self._path, error)
            self._restarted = True
            with suppress(OSError):
                self._path.unlink()
            self._use(action)


def _checksum(key: str, value: bytes) -> int:
    """A checksum of the value and its key, because a damaged index can lead to another key's sound row."""
    return zlib.crc32(value, zlib.crc32(key.encode()))
