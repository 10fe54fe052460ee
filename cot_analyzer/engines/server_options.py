"""How to reach OpenAI-compatible servers."""

from dataclasses import dataclass


@dataclass(frozen=True)
class ServerOptions:
    """`concurrency` is per server; `timeout` is in seconds per try."""

    urls: tuple[str, ...] = ()
    concurrency: int = 32
    timeout: float = 3600.0
    retries: int = 4
