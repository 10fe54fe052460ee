"""The logprobs that `rescore` has got so far, kept so that a killed job does not compute them again."""

import json
import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

import numpy as np
from filelock import FileLock, Timeout

from cot_analyzer.errors import UserError
from cot_analyzer.records import Floats

# Engines compute logprobs in 32 bits.
_STORED = "<f4"


class Journal:
    """Logprobs by key. A key is a hash of all that they depend on, so other settings never meet them."""

    def __init__(self, database: sqlite3.Connection) -> None:
        self._database = database
        self.needed_again = False
        """Whether to keep the file although the job came to its end."""
        # With a write-ahead log, a commit survives a kill without waiting for the disk. In exclusive mode that log
        # needs no shared memory, which a network file system lacks.
        for setting in ("locking_mode = EXCLUSIVE", "journal_mode = WAL", "synchronous = NORMAL"):
            database.execute(f"PRAGMA {setting}")
        database.execute("CREATE TABLE IF NOT EXISTS v1 (key TEXT PRIMARY KEY, tokens TEXT, logprobs BLOB, top BLOB)")

    def __contains__(self, key: str) -> bool:
        return self._database.execute("SELECT 1 FROM v1 WHERE key = ?", (key,)).fetchone() is not None

    def is_empty(self) -> bool:
        return self._database.execute("SELECT 1 FROM v1").fetchone() is None

    def put(self, key: str, tokens: tuple[str, ...], logprobs: Floats, top: Floats) -> None:
        row = key, json.dumps(tokens), logprobs.astype(_STORED).tobytes(), top.astype(_STORED).tobytes()
        with self._database:
            self._database.execute("REPLACE INTO v1 VALUES (?, ?, ?, ?)", row)

    def get(self, key: str) -> tuple[tuple[str, ...], Floats, Floats]:
        tokens, *blobs = self._database.execute("SELECT tokens, logprobs, top FROM v1 WHERE key = ?", (key,)).fetchone()
        logprobs, top = (np.frombuffer(blob, _STORED).astype(np.float64) for blob in blobs)
        return tuple(json.loads(tokens)), logprobs, top.reshape(len(logprobs), -1)


@contextmanager
def open_journal(out: Path) -> Iterator[Journal]:
    """The hidden file beside `out`. It is removed once the block has succeeded, or if it holds nothing."""
    path, lock_path = (out.with_name(f".{out.name}.{ending}") for ending in ("journal", "lock"))
    try:
        out.parent.mkdir(parents=True, exist_ok=True)
        lock = FileLock(lock_path).acquire(timeout=0)
    except Timeout:
        raise UserError(f"Another job is writing to {out}. Wait for it, or choose another --out.") from None
    except OSError as error:
        raise UserError(f"Cannot write {out}: {error.strerror}. Choose another --out.") from error
    keep = True
    with lock:
        try:
            with closing(sqlite3.connect(path)) as database:
                journal = Journal(database)
                try:
                    yield journal
                except BaseException:
                    keep = not journal.is_empty()
                    raise
                keep = journal.needed_again
        except sqlite3.Error as error:
            raise UserError(f"Cannot use {path}: {error}. Free some space, or delete it to start over.") from error
        finally:
            if not keep:
                path.unlink(missing_ok=True)
                lock_path.unlink(missing_ok=True)
