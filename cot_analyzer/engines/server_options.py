"""How to reach OpenAI-compatible servers."""

from dataclasses import dataclass


@dataclass(frozen=True)
class ServerOptions:
    """The servers, and how to ask them. `concurrency` is per server; `timeout` is in seconds per try.

    `patience` is how many seconds a run waits while no server works. By default that is 30 for each retry.
    """

    urls: tuple[str, ...] = ()
    concurrency: int = 32
    timeout: float = 3600.0
    retries: int = 4
    patience: float | None = None
