"""Tell robust from spurious maths reasoning, from rollouts alone.

The functions mirror the commands. They are imported on first use, so that `--help` is quick and the portable
modules can be imported where polars is absent.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from cot_analyzer.engines.server_options import ServerOptions
from cot_analyzer.errors import UserError

if TYPE_CHECKING:
    from cot_analyzer.api.bundling import bundle, check_bundle
    from cot_analyzer.api.calibration import calibrate
    from cot_analyzer.api.cases import features
    from cot_analyzer.api.check import check
    from cot_analyzer.api.evaluation import evaluate
    from cot_analyzer.api.labelling import label, split
    from cot_analyzer.api.parsing import parse
    from cot_analyzer.api.runs import rollout
    from cot_analyzer.api.scoring import score
    from cot_analyzer.api.training import train
    from cot_analyzer.api.variants import perturb
    from cot_analyzer.api.voting import attempts, vote

_HOMES = {
    "attempts": "voting",
    "bundle": "bundling",
    "check_bundle": "bundling",
    "calibrate": "calibration",
    "check": "check",
    "evaluate": "evaluation",
    "features": "cases",
    "label": "labelling",
    "parse": "parsing",
    "perturb": "variants",
    "rollout": "runs",
    "score": "scoring",
    "split": "labelling",
    "train": "training",
    "vote": "voting",
}
__all__ = [
    "ServerOptions",
    "UserError",
    "attempts",
    "bundle",
    "calibrate",
    "check",
    "check_bundle",
    "evaluate",
    "features",
    "label",
    "parse",
    "perturb",
    "rollout",
    "score",
    "split",
    "train",
    "vote",
]

if not TYPE_CHECKING:

    def __getattr__(name: str) -> Any:
        if name not in _HOMES:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return getattr(import_module(f"{__name__}.api.{_HOMES[name]}"), name)
