"""Bytes by key in an SQLite file, for the caches and for the journal of `rescore`."""

import sqlite3
import zlib
from collections.abc import Mapping
from pathlib import Path

LOCK_SECONDS = 30
# SQLite's own journal is enough against a kill, and the checksums against a power cut.
_SHARED = ("synchronous = OFF",)
# With a write-ahead log, the file survives a power cut without waiting for the disk. In exclusive mode that log needs
# no shared memory, which a network file system lacks.
_EXCLUSIVE = ("locking_mode = EXCLUSIVE", "journal_mode = WAL", "synchronous = NORMAL")


class Store:
    """Each value has a checksum, and a damaged one counts as absent. Any other fault raises `sqlite3.Error`."""

    def __init__(self, path: Path, exclusive: bool = False) -> None:
        self._database = sqlite3.connect(path, timeout=LOCK_SECONDS)
        try:
            for setting in _EXCLUSIVE if exclusive else _SHARED:
                self._database.execute(f"PRAGMA {setting}")
            self._database.execute("CREATE TABLE IF NOT EXISTS entries (key TEXT PRIMARY KEY, value BLOB, crc INT)")
        except BaseException:
            self.close()
            raise

    def get(self, key: str) -> bytes | None:
        query = "SELECT CAST(value AS BLOB), crc FROM entries WHERE key = ?"
        value, crc = self._database.execute(query, (key,)).fetchone() or (None, None)
        return bytes(value) if value and _checksum(key, value) == crc else None

    def put(self, entries: Mapping[str, bytes]) -> None:
        rows = [(key, value, _checksum(key, value)) for key, value in entries.items()]
        with self._database:
            self._database.executemany("REPLACE INTO entries VALUES (?, ?, ?)", rows)

    def is_empty(self) -> bool:
        return self._database.execute("SELECT 1 FROM entries").fetchone() is None

    def close(self) -> None:
        self._database.close()


def _checksum(key: str, value: bytes) -> int:
    """A checksum of the value and its key, because a damaged index can lead to another key's sound row."""
    return zlib.crc32(value, zlib.crc32(key.encode()))
