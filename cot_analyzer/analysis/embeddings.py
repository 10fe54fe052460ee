"""A sentence-transformers model behind a disk cache."""

import logging
import threading
from collections.abc import Sequence
from functools import cache
from pathlib import Path
from pickle import UnpicklingError
from typing import Any

import numpy as np

from cot_analyzer.errors import UserError
from cot_analyzer.hashing import digest
from cot_analyzer.io.cache import DiskCache
from cot_analyzer.records import Floats

log = logging.getLogger(__name__)

BATCH_SIZE = 64

# A tokenizer cannot serve two threads, and a Dask worker may have several.
_encoding = threading.Lock()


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
    except UnpicklingError as error:
        raise UserError(f"Cannot load the embedder {name}: its pickle would run code. Use safetensors.") from error
    except (OSError, ValueError) as error:
        raise UserError(
            f"Cannot load the embedder {name}: {str(error).strip().splitlines()[0]} The first use needs a network. "
            "Without one, give --embedder a local folder, or give --embedder none to `features`."
        ) from error


def embedder_identity(name: str) -> str:
    """A hash that names the embedder. A local folder can be retrained in place, so its files' dates count."""
    files = sorted(Path(name).rglob("*")) if Path(name).is_dir() else []
    return digest(name, [(file.name, file.stat().st_mtime_ns) for file in files])


class CachedEmbedder:
    """Embeds texts, and loads the model only for one that the cache lacks."""

    def __init__(self, name: str) -> None:
        self._name = name
        self._cache = DiskCache(f"embeddings-v2-{embedder_identity(name)}")
        self._has_noted = False

    def __call__(self, texts: Sequence[str]) -> Floats:
        keys = {text: digest(text, length=32) for text in texts}
        vectors = self._cache.get(keys.values())
        new = [text for text, key in keys.items() if key not in vectors]
        if new:
            with _encoding:
                model = load_embedder(self._name)
                encoded = model.encode(new, batch_size=BATCH_SIZE, normalize_embeddings=True, show_progress_bar=False)
                self._note_cut_texts(model, new)
            made = {keys[text]: row.astype("<f4").tobytes() for text, row in zip(new, encoded, strict=True)}
            self._cache.put(made)
            vectors |= made
        return np.array([np.frombuffer(vectors[keys[text]], "<f4") for text in texts], dtype=np.float64)

    def _note_cut_texts(self, model: Any, texts: Sequence[str]) -> None:
        """Warns once of a text that is too long. Steps are shortened earlier, so only a problem can be."""
        limit = model.max_seq_length or 0
        long = (text for text in texts if limit and len(text) > limit and not self._has_noted)
        if any(len(model.tokenizer.tokenize(text, verbose=False)) > limit for text in long):
            log.warning("A problem was cut to the %d tokens that the embedder reads, for `problem_distance`.", limit)
            self._has_noted = True
