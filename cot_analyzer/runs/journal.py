"""The logprobs that `rescore` has got so far, kept so that a killed job does not compute them again."""

import json
import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

import numpy as np
from filelock import FileLock, Timeout
from msgspec import msgpack

from cot_analyzer.errors import UserError
from cot_analyzer.io.store import Store
from cot_analyzer.records import Floats

# Engines compute logprobs in 32 bits.
_STORED = "<f4"


class Journal:
    """Logprobs by key. A key is a hash of all that they depend on, so other settings never meet them."""

    def __init__(self, store: Store) -> None:
        self.store = store
        self.needed_again = False
        """Whether to keep the file although the job came to its end."""

    def __contains__(self, key: str) -> bool:
        return self.store.get(key) is not None

    def put(self, key: str, tokens: tuple[str, ...], logprobs: Floats, top: Floats) -> None:
        entry = json.dumps(tokens), logprobs.astype(_STORED).tobytes(), top.astype(_STORED).tobytes()
        self.store.put({key: msgpack.encode(entry)})

    def get(self, key: str) -> tuple[tuple[str, ...], Floats, Floats]:
        entry = self.store.get(key)
        if entry is None:
            raise sqlite3.DatabaseError("an entry is damaged")
        tokens, *arrays = msgpack.decode(entry)
        logprobs, top = (np.frombuffer(array, _STORED).astype(np.float64) for array in arrays)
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
            with closing(Store(path, exclusive=True)) as store:
                journal = Journal(store)
                try:
                    yield journal
                except BaseException:
                    keep = not store.is_empty()
                    raise
                keep = journal.needed_again
        except sqlite3.Error as error:
            raise UserError(f"Cannot use {path}: {error}. Free some space, or delete it to start over.") from error
        finally:
            if not keep:
                path.unlink(missing_ok=True)
                lock_path.unlink(missing_ok=True)
