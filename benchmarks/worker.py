"""The child process of `sides`. A task imports and reads what it needs, and returns the work to be timed."""

import json
import os
import sys
from importlib import import_module
from pathlib import Path

from benchmarks.ratio import timed


def main() -> None:
    order = json.loads(sys.argv[1])
    if order["one_core"] and hasattr(os, "sched_setaffinity"):
        os.sched_setaffinity(0, {min(os.sched_getaffinity(0))})
    task = getattr(import_module(f"benchmarks.{order['module']}"), order["task"])
    start_up, work = timed(lambda: task(*order["arguments"]))
    seconds, result = timed(work)
    Path(order["reply"]).write_text(json.dumps([seconds, start_up, result]))


if __name__ == "__main__":
    main()
