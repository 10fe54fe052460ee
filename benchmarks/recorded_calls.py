"""Runs the Python calls of saved gpt-oss traces again, and counts the outputs that match the recorded ones.

Usage: python -m benchmarks.recorded_calls FILE [TRACES]
"""

import sys
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import closing
from itertools import pairwise
from random import Random

from cot_analyzer.io.rollouts import read_rollouts
from cot_analyzer.recipe import Tools
from cot_analyzer.sandbox.manager import KernelManager
from cot_analyzer.traces.tool_output import ERROR, TIMEOUT
from cot_analyzer.traces.trace import Trace

TRACES = 8
SAME, SAME_ERROR, NO_OUTPUT = "the same text", "the same error", "no output in both"


def calls_of(trace: Trace) -> Iterator[tuple[str, str]]:
    """Each call's code and its recorded output."""
    for call, result in pairwise(trace.sections):
        if (call.type, result.type) == ("tool call", "tool result"):
            yield trace.text[call.body : call.body_end], trace.text[result.body : result.body_end]


def outcome(recorded: str, ours: str) -> str:
    """An error is the same if its last line is. Runners word their own notices differently."""
    recorded, ours = recorded.strip(), ours.strip()
    if recorded == ours:
        return SAME
    if recorded.startswith("[WARN] No output") and ours.startswith("[No output"):
        return NO_OUTPUT
    if TIMEOUT in recorded or TIMEOUT in ours or ERROR in ours:
        return "a time-out in both" if TIMEOUT in recorded and TIMEOUT in ours else "a time-out or a death in one"
    if "Error" in recorded and recorded.splitlines()[-1:] == ours.splitlines()[-1:]:
        return SAME_ERROR
    return "another text"


def replay(traces: Iterable[Trace], limits: Tools) -> Counter[str]:
    counts: Counter[str] = Counter()
    with closing(KernelManager(limits)) as kernels:
        for trace in traces:
            for code, recorded in calls_of(trace):
                counts[outcome(recorded, kernels.run(trace, code, limits.call_seconds).result())] += 1
            kernels.release(trace)
    return counts


def main(path: str, most: str = str(TRACES)) -> None:
    traces = [trace for trace in map(Trace, read_rollouts(path)) if any(calls_of(trace))]
    chosen = Random(0).sample(traces, min(int(most), len(traces)))
    counts = replay(chosen, Tools(kernels=1))
    print(f"{counts.total()} calls of {len(chosen)} traces:")
    for name, count in counts.most_common():
        print(f"{count:5} {name}")


if __name__ == "__main__":
    main(*sys.argv[1:])
