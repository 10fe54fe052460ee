"""The entry point that the challenge's harness loads. It is copied to the root of the ZIP.

An error at import would end the whole run, so everything else is imported on the first call.
"""

import os
import sys
import time
import traceback
from pathlib import Path
from typing import Any

_IMPORTED_AT = time.monotonic()
_FOLDER = Path(__file__).resolve().parent
_entry: Any = None


def are_robust(model_id: str, reasoning_effort: Any = None, problems: Any = None) -> list[bool]:
    """The challenge's entry point. Older harnesses call `are_robust(model_id, problems)`."""
    global _entry
    if problems is None:
        reasoning_effort, problems = None, reasoning_effort
    if isinstance(problems, str):
        problems = [problems]
    problems = [] if problems is None else list(problems)
    try:
        if _entry is None:
            sys.dont_write_bytecode = True
            sys.path.insert(0, str(_FOLDER))
            os.environ.setdefault("HF_HUB_OFFLINE", "1")
            os.environ.setdefault("PYTORCH_ALLOC_CONF", "expandable_segments:True")
            from cot_analyzer.codabench.entry import Entry

            _entry = Entry.from_folder(_FOLDER, _IMPORTED_AT)
        return [bool(p_robust >= 0.5) for p_robust in _entry.judge(model_id, reasoning_effort, problems)]
    except Exception as error:
        traceback.print_exc()
        for _ in problems:
            print(f"cot-analyzer: fallback: the bundle itself failed: {error!r}", file=sys.stderr)
        return [True] * len(problems)
