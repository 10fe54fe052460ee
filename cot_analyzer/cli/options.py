"""Arguments that several commands share."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

Files = Annotated[list[str], Argument(metavar="FILE...", help="Rollouts: files, folders or globs.")]
Problems = Annotated[str, Argument(help="A table of problems, or a TOML file of templates.")]
Out = Annotated[Path | None, Option(help="A .jsonl, .csv or .parquet file. Without it, a table is printed.")]
Manifest = Annotated[
    Path | None, Option(help="A table that gives raw replies or logs their case, by custom_id or file name.")
]
Model = Annotated[Path | None, Option(help="A classifier's folder. Default: the shipped one.")]
Jobs = Annotated[int | None, Option(min=1, help="Processes to use. Default: one per core.")]
Scheduler = Annotated[str | None, Option(metavar="ADDRESS", help="A Dask scheduler whose workers do the work.")]
Seed = Annotated[int, Option(help="The same seed gives the same result.")]
RecipeFile = Annotated[
    str | None,
    Option(
        "--recipe",
        help="A TOML file, or a preset: cpu, thinking, challenge, gpt-oss-h100, gpt-oss-h100-tools. "
        "Default: the classifier's, or thinking for an LLM that thinks.",
    ),
]
MaxTokens = Annotated[int | None, Option(min=1, help="The most tokens of a trace. Default: the recipe's.")]
UntilSure = Annotated[
    int | None,
    Option(
        min=1, metavar="N", help="Sample in rounds, until the verdict is sure or has N probes. Then seek a witness."
    ),
]
Effort = Annotated[str, Option(help="Passed to the chat template, for rows that name no effort.")]

_ENGINE = "Engine"
EngineName = Annotated[
    str | None,
    Option(
        help="vllm, server or transformers. Default: vllm with a GPU, else transformers.",
        rich_help_panel=_ENGINE,
    ),
]
Dtype = Annotated[
    str | None,
    Option(
        help="float32, bfloat16, float16 or auto. Default: the LLM's own on a GPU, float32 on a CPU.",
        rich_help_panel=_ENGINE,
    ),
]
Urls = Annotated[
    list[str] | None,
    Option(help="An OpenAI-compatible server; repeat for several. Key: OPENAI_API_KEY.", rich_help_panel=_ENGINE),
]
Concurrency = Annotated[int, Option(min=1, help="Open requests per server.", rich_help_panel=_ENGINE)]
Timeout = Annotated[float, Option(min=0.01, help="Seconds to wait for a server's reply.", rich_help_panel=_ENGINE)]
Retries = Annotated[int, Option(min=0, help="Further tries of a failed request.", rich_help_panel=_ENGINE)]
Patience = Annotated[
    float | None,
    Option(min=0, help="Seconds to wait for a server that is down. Default: 30 a retry.", rich_help_panel=_ENGINE),
]
NoSandbox = Annotated[
    bool, Option("--no-sandbox", help="Run the Python that a model writes without bubblewrap, with your own rights.")
]


def comma_list(text: str | None) -> list[str] | None:
    return [item.strip() for item in text.split(",") if item.strip()] if text else None
