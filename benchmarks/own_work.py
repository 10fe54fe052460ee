"""Our side of each ratio. As for the peers, what a task imports before it returns is start-up."""

import json
from collections.abc import Callable
from importlib import import_module
from pathlib import Path
from typing import Any

Work = Callable[[], object]


def confidence(path: str) -> Work:
    from cot_analyzer.featurize.uncertainty import five_parts, token_entropy, window_confidence
    from cot_analyzer.io.rollouts import read_rollouts

    def work() -> list[list[float]]:
        tops = [rollout.top_logprobs for rollout in read_rollouts(path)]
        return [[*window_confidence(top), five_parts(token_entropy(top)).score] for top in tops if top is not None]

    return work


def grade(solutions: str) -> Work:
    """If an answer needs Math-Verify, the start of its child process is on the clock too."""
    from cot_analyzer.analysis.symbolic import math_verify
    from cot_analyzer.answers.grading import is_correct
    from cot_analyzer.records import CaseKey, Rollout
    from cot_analyzer.traces.trace import Trace

    pairs, key = json.loads(Path(solutions).read_text()), CaseKey("", "", "")
    return lambda: [is_correct(Trace(Rollout(key, text)).answer, gold, math_verify) for text, gold in pairs]


def features(files: list[str], options: dict[str, Any], imports: list[str]) -> Work:
    """`imports` names libraries that `features` would import on first use."""
    from cot_analyzer import features as compute
    from cot_analyzer.featurize.extract import FEATURES

    for name in imports:
        import_module(name)

    def work() -> list[tuple[float | None, ...]]:
        table = compute(files, **options)
        return table.select(name for name in table.columns if name in FEATURES).rows()

    return work
