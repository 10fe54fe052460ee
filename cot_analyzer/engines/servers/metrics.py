"""The tokens that a server has generated for requests that are still open, from vLLM's `/metrics`."""

import asyncio

import regex

from cot_analyzer.engines.servers.connection import Fault, Refusal
from cot_analyzer.engines.servers.health import Health

POLL_SECONDS = 2.0
# vllm:generation_tokens_total{engine="0",model_name="m"} 1234.0
_GENERATED = regex.compile(rb"(?m)^vllm:generation_tokens_total(?:\{.*\})? (\d+(?:\.\d+)?(?:e\+?\d\d?)?)$")


class TokenCounter:
    """Follows a server's count of tokens, for a progress bar only: it includes those of the server's other users."""

    def __init__(self, health: Health) -> None:
        self._health = health
        self._polled = 0

    @property
    def tokens(self) -> int:
        return max(self._polled, self._health.server.tokens)

    async def follow(self) -> None:
        """Runs until it is cancelled, or finds that the server has no such count."""
        server = self._health.server
        before = None
        while True:
            await asyncio.sleep(POLL_SECONDS)
            if not (self._health.in_flight and server.profile.has_token_ids):
                continue
            try:
                counts = _GENERATED.findall(await server.connection.send("/metrics"))
            except (Fault, Refusal):
                counts = []
            if not counts:
                if before is None:
                    return
                continue
            now = int(sum(map(float, counts)))
            if before is None or now < before:  # The count starts again when the server does.
                self._polled = self.tokens
            else:
                self._polled += now - before
            before = now
