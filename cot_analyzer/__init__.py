"""Tell robust from spurious maths reasoning, from rollouts alone.

The functions mirror the commands. They are imported on first use, so that `--help` is quick and the portable
modules can be imported where polars is absent.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from cot_analyzer.engines.server_options import ServerOptions
from cot_analyzer.errors import UserError
from cot_analyzer.version import __version__

if TYPE_CHECKING:
    from cot_analyzer.commands.bundle import bundle, check_bundle
    from cot_analyzer.commands.calibrate import calibrate
    from cot_analyzer.commands.check import check
    from cot_analyzer.commands.compare import Comparison, compare
    from cot_analyzer.commands.evaluate import evaluate
    from cot_analyzer.commands.features import features
    from cot_analyzer.commands.label import label, split
    from cot_analyzer.commands.parse import parse
    from cot_analyzer.commands.perturb import perturb
    from cot_analyzer.commands.report import report, show
    from cot_analyzer.commands.rescore import rescore
    from cot_analyzer.commands.rollout import rollout
    from cot_analyzer.commands.score import score
    from cot_analyzer.commands.train import train
    from cot_analyzer.commands.vote import attempts, vote
    from cot_analyzer.commands.witnesses import witnesses
    from cot_analyzer.io.sources.vllm_outputs import from_vllm
    from cot_analyzer.io.tables.files import Table
    from cot_analyzer.recipe import Recipe, load_recipe


_HOMES = {
    "Comparison": "commands.compare",
    "Recipe": "recipe",
    "Table": "io.tables.files",
    "attempts": "commands.vote",
    "bundle": "commands.bundle",
    "check_bundle": "commands.bundle",
    "calibrate": "commands.calibrate",
    "check": "commands.check",
    "compare": "commands.compare",
    "evaluate": "commands.evaluate",
    "features": "commands.features",
    "from_vllm": "io.sources.vllm_outputs",
    "label": "commands.label",
    "load_recipe": "recipe",
    "parse": "commands.parse",
    "perturb": "commands.perturb",
    "report": "commands.report",
    "rescore": "commands.rescore",
    "rollout": "commands.rollout",
    "score": "commands.score",
    "show": "commands.report",
    "split": "commands.label",
    "train": "commands.train",
    "vote": "commands.vote",
    "witnesses": "commands.witnesses",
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
