"""The peers' side of each ratio. It runs in their environment, and imports nothing of cot-analyzer."""

import json
import pickle
import sys
from collections.abc import Callable
from dataclasses import dataclass
from importlib import import_module
from importlib.util import find_spec, module_from_spec
from pathlib import Path
from typing import Any

Work = Callable[[], object]


@dataclass(slots=True)
class Logprob:
    """Stands in for vLLM's record, with the one field that DeepConf reads."""

    logprob: float


def _deepconf() -> Any:
    """The package's `__init__` imports vLLM, which its confidence functions do not use, so it is not run."""
    spec = find_spec("deepconf")
    assert spec
    sys.modules["deepconf"] = module_from_spec(spec)
    return import_module("deepconf.utils")


def _windows(deepconf: Any, confs: list[float]) -> list[float]:
    trace = {"confs": confs}
    return [
        float(deepconf.calculate_bottom_window_confidence(trace, bottom_percent=-1)),
        float(deepconf.calculate_bottom_window_confidence(trace)),
        float(deepconf.calculate_tail_confidence(trace)),
    ]


def save_for_deepconf(matrices: str, folder: str) -> Work:
    """Pickles each trace twice: its candidates as vLLM gives them, and the confidences that DeepConf keeps."""
    import numpy as np

    def work() -> None:
        deepconf = _deepconf()
        for index, top in enumerate(np.load(matrices)):
            candidates = [dict(enumerate(map(Logprob, row))) for row in top.tolist()]
            Path(folder, f"{index}.candidates").write_bytes(pickle.dumps(candidates))
            Path(folder, f"{index}.confs").write_bytes(pickle.dumps(deepconf.compute_confidence(candidates)))

    return work


def confidence(folder: str, form: str) -> Work:
    import gc

    deepconf = _deepconf()
    # Collections would more than double the time that unpickling so many small objects takes.
    gc.disable()

    def one(path: Path) -> list[float]:
        saved = pickle.loads(path.read_bytes())
        return _windows(deepconf, saved if form == "confs" else deepconf.compute_confidence(saved))

    return lambda: [one(path) for path in sorted(Path(folder).glob(f"*.{form}"), key=lambda path: int(path.stem))]


def grade(solutions: str) -> Work:
    from math_verify import parse, verify

    pairs = json.loads(Path(solutions).read_text())
    return lambda: [bool(verify(parse(f"\\boxed{{{gold}}}"), parse(text))) for text, gold in pairs]


def split_sentences(texts: str) -> Work:
    import spacy

    given = json.loads(Path(texts).read_text())
    nlp = spacy.blank("en")
    nlp.add_pipe("sentencizer")
    return lambda: sum(1 for doc in nlp.pipe(given) for _ in doc.sents)


def embed_steps(steps: str, embedder: str) -> Work:
    from sentence_transformers import SentenceTransformer

    given = json.loads(Path(steps).read_text())

    def work() -> int:
        try:
            model = SentenceTransformer(embedder, local_files_only=True)
        except (OSError, ValueError):
            model = SentenceTransformer(embedder)
        return len(model.encode(given, normalize_embeddings=True))

    return work
