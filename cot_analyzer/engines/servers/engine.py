"""One or several OpenAI-compatible servers, as an engine."""

import asyncio
import queue
import threading
import time
from collections.abc import Coroutine
from concurrent.futures import Future
from contextlib import suppress
from typing import Any, TypeVar

from cot_analyzer.engines.base import PROCESSED_LOGPROBS, UNKNOWN_LOGPROBS, Request, Result
from cot_analyzer.engines.redaction import Redactor
from cot_analyzer.engines.server_options import ServerOptions
from cot_analyzer.engines.servers.address import Address, api_key, parse_address
from cot_analyzer.engines.servers.balancer import Balancer
from cot_analyzer.engines.servers.connection import Connection
from cot_analyzer.engines.servers.metrics import TokenCounter
from cot_analyzer.engines.servers.server import Server
from cot_analyzer.errors import UserError

# Also the longest that the result of a tool call waits for the loop.
POLL_SECONDS = 0.05
# When a run must stop, replies that are on their way get this long to arrive.
GRACE_SECONDS = 10.0

T = TypeVar("T")


class ServerEngine:
    """An engine of OpenAI-compatible servers. The requests run in an event loop on a thread of its own.

    So they go on while the caller plans and saves, and neither a notebook's loop nor a signal gets in their way.
    """

    def __init__(self, model_id: str, options: ServerOptions) -> None:
        if not options.urls:
            raise UserError("The server engine needs --url, such as --url http://127.0.0.1:8000/v1.")
        if options.concurrency < 1 or options.timeout <= 0 or options.retries < 0:
            raise UserError("A server needs a concurrency of 1 or more, a timeout above 0, and 0 or more retries.")
        key = api_key()
        addresses = [parse_address(url) for url in options.urls]
        self.capacity = options.concurrency * len(addresses)
        self._open: dict[int, Future[Result]] = {}
        self._finished: queue.SimpleQueue[int] = queue.SimpleQueue()
        self._giving_up_since: float | None = None
        self._servers: list[Server] = []
        self._loop = asyncio.new_event_loop()
        self._thread = threading.Thread(target=self._loop.run_forever, name="cot-analyzer servers", daemon=True)
        self._thread.start()
        try:
            self._balancer = self._spawn(self._connect(model_id, addresses, key, options)).result()
        except BaseException:
            self.close()
            raise
        self.context = min((server.context for server in self._servers if server.context), default=None)
        self.can_read = all(health.server.profile.has_token_ids for health in self._balancer.healths if health.is_up)
        self._counters = [TokenCounter(health) for health in self._balancer.healths]
        for counter in self._counters:
            self._spawn(counter.follow())

    @property
    def tokens(self) -> int:
        return sum(counter.tokens for counter in self._counters)

    def submit(self, ticket: int, request: Request) -> None:
        self._open[ticket] = self._spawn(self._balancer.serve(request))
        self._open[ticket].add_done_callback(lambda _: self._finished.put(ticket))

    def collect(self) -> list[tuple[int, Result]]:
        tickets = []
        with suppress(queue.Empty):
            tickets.append(self._finished.get(timeout=POLL_SECONDS))
            while True:
                tickets.append(self._finished.get_nowait())
        if not tickets:
            self._stop_if_no_server_works()
        return [(ticket, self._open.pop(ticket).result()) for ticket in tickets if ticket in self._open]

    def cancel(self, ticket: int) -> None:
        future = self._open.pop(ticket, None)
        if future:
            future.cancel()

    def describe(self) -> dict[str, str]:
        """What is known of the servers.

        A server does not tell what its logprobs are, so that is known only for some profiles.
        """
        servers = self._servers
        processed = any(server.profile.logprobs_mode == PROCESSED_LOGPROBS for server in servers)
        facts = {
            "server_kind": {server.profile.name for server in servers},
            "server": {server.fingerprint for server in servers if server.fingerprint},
            "not_applied": {name for server in servers for name in server.not_applied},
        }
        described = {name: ", ".join(sorted(values)) for name, values in facts.items() if values}
        described["logprobs_mode"] = PROCESSED_LOGPROBS if processed else UNKNOWN_LOGPROBS
        return described

    def close(self) -> None:
        if not self._loop.is_closed():
            self._spawn(self._shut_down()).result()
            self._loop.call_soon_threadsafe(self._loop.stop)
            self._thread.join()
            self._loop.close()

    def _spawn(self, work: Coroutine[Any, Any, T]) -> Future[T]:
        return asyncio.run_coroutine_threadsafe(work, self._loop)

    async def _connect(self, model_id: str, addresses: list[Address], key: str, options: ServerOptions) -> Balancer:
        """Returns once every server has been tried and one of them works."""
        secrets = [key]
        for address in addresses:
            secrets += address.secrets
        redact = Redactor(secrets)
        self._servers = [Server(Connection(address, key, options.timeout, redact), model_id) for address in addresses]
        balancer = Balancer(self._servers, options)
        await asyncio.gather(*(health.works() for health in balancer.healths))
        while not any(health.is_up for health in balancer.healths):
            cause = balancer.reason_to_give_up()
            if cause:
                raise UserError(cause)
            await asyncio.sleep(POLL_SECONDS)
        return balancer

    def _stop_if_no_server_works(self) -> None:
        cause = self._balancer.reason_to_give_up()
        if cause is None:
            self._giving_up_since = None
            return
        if self._giving_up_since is None:
            self._giving_up_since = time.monotonic()
        expects_replies = any(health.in_flight for health in self._balancer.healths)
        if not expects_replies or time.monotonic() - self._giving_up_since >= GRACE_SECONDS:
            raise UserError(f"{cause} Then run the same command to resume.")

    async def _shut_down(self) -> None:
        others = asyncio.all_tasks() - {asyncio.current_task()}
        for task in others:
            task.cancel()
        await asyncio.gather(*others, return_exceptions=True)
        await asyncio.gather(*(server.connection.close() for server in self._servers))
        await self._loop.shutdown_default_executor()
