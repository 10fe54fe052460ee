"""Whether a server works. A trial request tells an outage from a prompt that upsets it."""

import asyncio
import logging
import time
from collections.abc import Callable
from dataclasses import replace
from http import HTTPStatus

from cot_analyzer.engines.base import Request
from cot_analyzer.engines.servers.connection import Fault, Refusal, Unreachable
from cot_analyzer.engines.servers.server import Server, WrongModel
from cot_analyzer.recipe import Prompt, Sampling

log = logging.getLogger(__name__)

FIRST_WAIT_SECONDS = 0.5
MAX_WAIT_SECONDS = 5.0
TRIAL_SECONDS = 120.0
# An address at which nothing has ever answered is more likely wrong than restarting.
UNREACHED_SECONDS = 5.0
NO_ACCESS = (HTTPStatus.UNAUTHORIZED, HTTPStatus.PAYMENT_REQUIRED, HTTPStatus.FORBIDDEN)
_TRIAL = Request(Prompt().messages("Reply with OK."), Sampling(max_tokens=16, top_logprobs=0), seed=0)


def backoff(tries: int) -> float:
    """Seconds to wait after that many failed tries."""
    return min(FIRST_WAIT_SECONDS * 2.0 ** min(tries - 1, 10), MAX_WAIT_SECONDS)


class Health:
    """Whether one server works.

    A server that is down is tried again and again, for as long as the run lasts. `changed` is told when it is up.
    """

    def __init__(self, server: Server, patience: float, changed: Callable[[], None]) -> None:
        self.server, self._patience, self._changed = server, patience, changed
        self.busy = self.served = self.faults_in_a_row = self.refusals_in_a_row = 0
        self._inspected, self._trial = False, _TRIAL
        self._paused_until = self._down_since = 0.0
        self._trouble: Fault | Refusal | None = None
        self._watcher: asyncio.Task[None] | None = None
        self._tried = asyncio.Event()

    @property
    def is_up(self) -> bool:
        return self._inspected and self._trouble is None

    @property
    def pause_left(self) -> float:
        return max(self._paused_until - time.monotonic(), 0.0)

    @property
    def asks_too_long_a_pause(self) -> bool:
        return self.pause_left > max(self._patience, MAX_WAIT_SECONDS)

    def pause(self, seconds: float) -> None:
        self._paused_until = max(self._paused_until, time.monotonic() + seconds)

    def succeed(self, request: Request) -> None:
        """Notes a request that worked. Its prompt makes the best trial later."""
        self._trial = replace(_TRIAL, messages=request.messages)
        self.served += 1
        self.faults_in_a_row = self.refusals_in_a_row = 0
        # The reply may be older than the pause, which the run would then sit out without a word.
        if not self.asks_too_long_a_pause:
            self._mark_up()

    def watch(self, cause: Fault | None = None) -> None:
        """Starts to try the server, unless that is under way."""
        if self._watcher is None or self._watcher.done():
            self._tried.clear()
            self._watcher = asyncio.create_task(self._watch(cause))

    async def works(self, cause: Fault | None = None) -> bool:
        """Tries the server. All who ask meanwhile share that try."""
        self.watch(cause)
        await self._tried.wait()
        return self.is_up

    def why_hopeless(self) -> str | None:
        """The cause and the fix, once waiting for this server makes no more sense."""
        trouble, name, waited = self._trouble, self.server.name, time.monotonic() - self._down_since
        if trouble is None:
            return None
        if isinstance(trouble, Refusal):
            return f"{name} refuses every request ({trouble})."
        if trouble.status in NO_ACCESS:
            return f"{name} refuses the API key ({trouble}). Set OPENAI_API_KEY."
        if isinstance(trouble, WrongModel) or (trouble.status == HTTPStatus.NOT_FOUND and not self.served):
            return f"{name}: {trouble}. Correct --llm or --url."
        if self.asks_too_long_a_pause:
            return f"{name} asks for a pause of {self.pause_left:,.0f} s ({trouble}). Wait, or raise --patience."
        if isinstance(trouble, Unreachable) and not self._inspected:
            no_answer = f"No server answers at {name} ({trouble}). Start it, or correct --url."
            return no_answer if waited >= min(self._patience, UNREACHED_SECONDS) else None
        if waited >= self._patience:
            return f"{name} has been failing for {waited:.0f} s ({trouble}). Restart it, or raise --patience."
        return None

    async def _watch(self, cause: Fault | None) -> None:
        if cause and self.asks_too_long_a_pause:
            self._mark_down(cause)
        tries = 0
        while True:
            await asyncio.sleep(self.pause_left)
            trouble = await self._try()
            if trouble is None:
                self._inspected = True
                self.faults_in_a_row = self.refusals_in_a_row = 0
                self._mark_up()
                self._changed()
                self._tried.set()
                return
            tries += 1
            if isinstance(trouble, Fault) and trouble.retry_after:
                self.pause(trouble.retry_after)
            self._mark_down(trouble)
            await asyncio.sleep(backoff(tries))

    async def _try(self) -> Fault | Refusal | None:
        """Tries the server once.

        At the start the listing is enough. Later it is not: a gateway lists models that it cannot reach.
        """
        try:
            await self.server.inspect()
            if self._inspected:
                # Not `wait_for`: in Python 3.11 it loses a cancellation that comes as the request ends.
                async with asyncio.timeout(TRIAL_SECONDS):
                    await self.server.ask(self._trial)
        except (Fault, Refusal) as trouble:
            return trouble
        except TimeoutError:
            return Fault(f"no reply within {TRIAL_SECONDS:g} s")
        return None

    def _mark_down(self, trouble: Fault | Refusal) -> None:
        is_news = self._trouble is None
        if is_news:
            self._down_since = time.monotonic()
        self._trouble = trouble
        if is_news:
            log.warning("%s does not work (%s). It gets no requests until it does.", self.server.name, trouble)
        self._tried.set()

    def _mark_up(self) -> None:
        if self._trouble is not None:
            self._trouble = None
            log.info("%s works again.", self.server.name)
            self._changed()
