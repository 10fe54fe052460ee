"""Tell robust from spurious maths reasoning, from rollouts alone.

The functions mirror the commands. They are imported on first use, so that `--help` is quick and the portable
modules can be imported where polars is absent.
"""

import sys
from importlib import import_module
from typing import TYPE_CHECKING, Any

from cot_analyzer.engines.server_options import ServerOptions
from cot_analyzer.errors import UserError
from cot_analyzer.moved import OldPaths
from cot_analyzer.version import __version__

if TYPE_CHECKING:
    from cot_analyzer.api.bundling import bundle, check_bundle
    from cot_analyzer.api.calibration import calibrate
    from cot_analyzer.api.cases import features
    from cot_analyzer.api.check import check
    from cot_analyzer.api.comparing import Comparison, compare
    from cot_analyzer.api.evaluation import evaluate
    from cot_analyzer.api.labelling import label, split
    from cot_analyzer.api.parsing import parse
    from cot_analyzer.api.reporting import report, show
    from cot_analyzer.api.rescoring import rescore
    from cot_analyzer.api.runs import rollout
    from cot_analyzer.api.scoring import score
    from cot_analyzer.api.training import train
    from cot_analyzer.api.variants import perturb
    from cot_analyzer.api.voting import attempts, vote
    from cot_analyzer.api.witnesses import witnesses
    from cot_analyzer.recipe import Recipe, load_recipe
    from cot_analyzer.sources.vllm_outputs import from_vllm
    from cot_analyzer.tables.files import Table

sys.meta_path.insert(0, OldPaths())

_HOMES = {
    "Comparison": "api.comparing",
    "Recipe": "recipe",
    "Table": "tables.files",
    "attempts": "api.voting",
    "bundle": "api.bundling",
    "check_bundle": "api.bundling",
    "calibrate": "api.calibration",
    "check": "api.check",
    "compare": "api.comparing",
    "evaluate": "api.evaluation",
    "features": "api.cases",
    "from_vllm": "sources.vllm_outputs",
    "label": "api.labelling",
    "load_recipe": "recipe",
    "parse": "api.parsing",
    "perturb": "api.variants",
    "report": "api.reporting",
    "rescore": "api.rescoring",
    "rollout": "api.runs",
    "score": "api.scoring",
    "show": "api.reporting",
    "split": "api.labelling",
    "train": "api.training",
    "vote": "api.voting",
    "witnesses": "api.witnesses",
}
__all__ = [
    "Comparison",
    "Recipe",
    "ServerOptions",
    "Table",
    "UserError",
    "__version__",
    "attempts",
    "bundle",
    "calibrate",
    "check",
    "check_bundle",
    "compare",
    "evaluate",
    "features",
    "from_vllm",
    "label",
    "load_recipe",
    "parse",
    "perturb",
    "report",
    "rescore",
    "rollout",
    "score",
    "show",
    "split",
    "train",
    "vote",
    "witnesses",
]


def __dir__() -> list[str]:
    return list(__all__)


if not TYPE_CHECKING:

    def __getattr__(name: str) -> Any:
        if name not in _HOMES:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)
