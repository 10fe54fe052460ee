"""A sentence-transformers model through plain transformers."""

import json
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from cot_analyzer.records import Floats

SETTINGS_FILE = "pooling.json"
BATCH_SIZE = 64


class PlainEmbedder:
    """Gives sentence-transformers' unit vectors for a model that pools by mean."""

    def __init__(self, folder: Path) -> None:
        from transformers import AutoModel, PreTrainedTokenizerFast

        settings = json.loads((folder / SETTINGS_FILE).read_bytes())
        self._max_length = settings["max_length"]
        self._tokenizer = PreTrainedTokenizerFast(
            tokenizer_file=str(folder / "tokenizer.json"), pad_token=settings["pad_token"]
        )
        self._model = AutoModel.from_pretrained(folder, local_files_only=True, dtype="float32").eval()

    def __call__(self, texts: Sequence[str]) -> Floats:
        import torch

        vectors = []
        for start in range(0, len(texts), BATCH_SIZE):
            batch = [text.strip() for text in texts[start : start + BATCH_SIZE]]
            inputs = self._tokenizer(
                batch, padding=True, truncation=True, max_length=self._max_length, return_tensors="pt"
            )
            with torch.inference_mode():
                states = self._model(input_ids=inputs["input_ids"], attention_mask=inputs["attention_mask"])[0]
            sums = (states * inputs["attention_mask"][..., None]).sum(dim=1)
            vectors += torch.nn.functional.normalize(sums, dim=1).tolist()
        return np.array(vectors, dtype=np.float64)
