"""How to reach OpenAI-compatible servers."""

from dataclasses import dataclass
from typing import Annotated

from cot_analyzer.flags import Flag

ENGINE_PANEL = "Engine"


@dataclass(frozen=True)
class ServerOptions:
    """The servers, and how to ask them. `concurrency` is per server; `timeout` is in seconds per try.

    `patience` is how many seconds a run waits while no server works. By default that is 30 for each retry.
    """

    urls: Annotated[
        tuple[str, ...],
        Flag(
            "An OpenAI-compatible server; repeat for several. Key: OPENAI_API_KEY.",
            names=("--url",),
            takes=list[str],
            convert=tuple,
            panel=ENGINE_PANEL,
        ),
    ] = ()
    concurrency: Annotated[int, Flag("Open requests per server.", min=1, panel=ENGINE_PANEL)] = 32
    timeout: Annotated[float, Flag("Seconds to wait for a server's reply.", min=0.01, panel=ENGINE_PANEL)] = 3600.0
    retries: Annotated[int, Flag("Further tries of a failed request.", min=0, panel=ENGINE_PANEL)] = 4
    patience: Annotated[
        float | None, Flag("Seconds to wait for a server that is down. Default: 30 a retry.", min=0, panel=ENGINE_PANEL)
    ] = None
