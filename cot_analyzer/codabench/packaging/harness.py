"""Calls an unpacked bundle as the challenge does. It runs in the runtime, so it imports nothing of ours.

Usage: harness.py BUNDLE CALLS RESULTS, where CALLS is a JSON list of [model_id, effort, problems].
"""

import importlib.util
import json
import sys
import traceback
from pathlib import Path


def main(bundle: Path, calls: Path, results: Path) -> None:
    sys.path.insert(0, str(bundle))
    spec = importlib.util.spec_from_file_location("participant_solution", bundle / "solution.py")
    assert spec and spec.loader
    sys.modules[spec.name] = solution = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(solution)
    verdicts: list[bool | None] = []
    for model_id, effort, problems in json.loads(calls.read_bytes()):
        try:
            given = solution.are_robust(model_id, reasoning_effort=effort, problems=problems)
        except Exception:
            traceback.print_exc()
            given = None
        valid = type(given) is list and len(given) == len(problems) and all(type(one) is bool for one in given)
        verdicts += given if valid else [None] * len(problems)
    results.write_text(json.dumps(verdicts), encoding="utf-8")


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
