"""The options of a run, which `rollout` and `check` share. It imports nothing heavy."""

from collections.abc import Callable
from dataclasses import dataclass
from inspect import signature
from pathlib import Path
from typing import Annotated, Any, TypeVar

from cot_analyzer.engines.server_options import ENGINE_PANEL, ServerOptions
from cot_analyzer.errors import UserError
from cot_analyzer.flags import Flag, FlagsOf
from cot_analyzer.io.tables.table import PathLike
from cot_analyzer.recipe import Recipe
from cot_analyzer.records import DEFAULT_EFFORT

Function = TypeVar("Function", bound=Callable[..., object])

Model = Annotated[PathLike | None, Flag("A classifier's folder. Default: the shipped one.", takes=Path)]
Seed = Annotated[int, Flag("The same seed gives the same result.")]
Servers = Annotated[ServerOptions | None, FlagsOf(ServerOptions)]
EngineName = Annotated[
    str | None, Flag("vllm, server or transformers. Default: vllm with a GPU, else transformers.", panel=ENGINE_PANEL)
]
RecipeFile = Annotated[
    PathLike | Recipe | None,
    Flag(
        "A TOML file, or a preset: cpu, thinking, challenge, gpt-oss-h100, gpt-oss-h100-tools. "
        "Default: the classifier's, or thinking for an LLM that thinks.",
        takes=str,
    ),
]


@dataclass(frozen=True, kw_only=True)
class RunOptions:
    """Each field is a keyword of `rollout` and `check`, and a flag of both commands."""

    llm: Annotated[str | None, Flag("The LLM under study, for rows without a model_id.")] = None
    engine: EngineName = None
    servers: Servers = None
    recipe: RecipeFile = None
    model: Model = None
    seed: Seed = 0
    reasoning_effort: Annotated[str, Flag("Passed to the chat template, for rows that name no effort.")] = (
        DEFAULT_EFFORT
    )
    stop_after: Annotated[int | None, Flag("Stop a problem's remaining attempts once N agree.", min=1, metavar="N")] = (
        None
    )
    max_tokens: Annotated[int | None, Flag("The most tokens of a trace. Default: the recipe's.", min=1)] = None
    dtype: Annotated[
        str | None,
        Flag(
            "float32, bfloat16, float16 or auto. Default: the LLM's own on a GPU, float32 on a CPU.", panel=ENGINE_PANEL
        ),
    ] = None
    until_sure: Annotated[
        int | None,
        Flag("Sample in rounds, until the verdict is sure or has N probes. Then seek a witness.", min=1, metavar="N"),
    ] = None
    sandbox: Annotated[bool, Flag("Run the Python that a model writes without bubblewrap, with your own rights.")] = (
        True
    )

    def __post_init__(self) -> None:
        if self.stop_after is not None and self.until_sure:
            raise UserError("--stop-after and --until-sure both say when a case stops. Leave out one of the two.")

    def recipe_settings(self) -> dict[str, Any]:
        """The options that override the recipe, as its settings."""
        settings: dict[str, Any] = {}
        if self.max_tokens is not None:
            settings["sampling"] = {"max_tokens": self.max_tokens}
            settings["labels"] = {"max_tokens": 0}
        if self.until_sure is not None:
            settings["probes"] = {"until_sure": self.until_sure}
        if self.stop_after is not None:
            settings["probes"] = {"stop_after_agreement": self.stop_after}
        if self.dtype is not None:
            settings["dtype"] = self.dtype
        return settings


def with_run_options(function: Function) -> Function:
    """Shows the fields of `RunOptions` in a function's signature, in place of its `**options`."""
    own = signature(function)
    named = [parameter for parameter in own.parameters.values() if parameter.kind is not parameter.VAR_KEYWORD]
    added = [parameter for name, parameter in signature(RunOptions).parameters.items() if name not in own.parameters]
    function.__signature__ = own.replace(parameters=named + added)  # type: ignore[attr-defined]
    return function
