"""A sentence-transformers model behind a disk cache."""

import logging
import os
import sqlite3
import zlib
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np

from cot_analyzer.errors import UserError
from cot_analyzer.hashing import digest
from cot_analyzer.records import Floats

log = logging.getLogger(__name__)

BATCH_SIZE = 64
LOCK_SECONDS = 30


def cache_folder() -> Path:
    if own := os.environ.get("COT_ANALYZER_CACHE"):
        return Path(own)
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "cot-analyzer"


@cache
def load_embedder(name: str) -> Any:
    from sentence_transformers import SentenceTransformer
    from transformers.utils.logging import disable_progress_bar

    disable_progress_bar()
    try:
        try:
            # Without a network, asking the hub first would wait for its retries.
            return SentenceTransformer(name, local_files_only=True)
        except (OSError, ValueError):
            return SentenceTransformer(name)
    except (OSError, ValueError) as error:
        raise UserError(
            f"Cannot load the embedder {name}: {str(error).strip().splitlines()[0]} The first use needs a network. "
            "Without one, give --embedder a local folder, or leave drift out of --groups."
        ) from error


class CachedEmbedder:
    """Loads the model only for a text that the cache lacks. A cache that cannot be used costs only time."""

    def __init__(self, name: str) -> None:
        self._name = name
        # A local folder can be retrained in place.
        files = sorted(Path(name).rglob("*")) if Path(name).is_dir() else []
        identity = digest(name, [(file.name, file.stat().st_mtime_ns) for file in files])
        self._path: Path | None = cache_folder() / f"embeddings-v1-{identity}.sqlite"

    def __call__(self, texts: Sequence[str]) -> Floats:
        keys = {text: digest(text, length=32) for text in texts}
        vectors: dict[str, bytes] = {}
        with self._database() as database:
            for text, key in keys.items() if database else ():
                row = database and database.execute("SELECT vector, crc FROM vectors WHERE key = ?", (key,)).fetchone()
                if row and zlib.crc32(row[0]) == row[1]:
                    vectors[text] = row[0]
        if new := [text for text in keys if text not in vectors]:
            model = load_embedder(self._name)
            encoded = model.encode(new, batch_size=BATCH_SIZE, normalize_embeddings=True, show_progress_bar=False)
            vectors |= {text: row.astype("<f4").tobytes() for text, row in zip(new, encoded, strict=True)}
            with self._database() as database:
                if database:
                    rows = [(keys[text], vectors[text], zlib.crc32(vectors[text])) for text in new]
                    database.executemany("REPLACE INTO vectors VALUES (?, ?, ?)", rows)
        return np.array([np.frombuffer(vectors[text], "<f4") for text in texts], dtype=np.float64)

    @contextmanager
    def _database(self) -> Iterator[sqlite3.Connection | None]:
        opened = False
        try:
            if self._path:
                self._path.parent.mkdir(parents=True, exist_ok=True)
                with closing(sqlite3.connect(self._path, timeout=LOCK_SECONDS)) as database, database:
                    database.execute("CREATE TABLE IF NOT EXISTS vectors (key TEXT PRIMARY KEY, vector BLOB, crc INT)")
                    opened = True
                    yield database
        except (sqlite3.Error, OSError) as error:
            log.warning("Going on without the embedding cache %s: %s. Deleting it is safe.", self._path, error)
            self._path = None
        if not opened:
            yield None
