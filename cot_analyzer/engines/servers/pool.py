"""Spreads requests over servers, and tries them again, here or there, until the fault is plainly the prompt's."""

import asyncio
from collections.abc import Collection, Sequence
from contextlib import suppress
from http import HTTPStatus

from cot_analyzer.engines.base import Failure, Request, Result
from cot_analyzer.engines.server_options import ServerOptions
from cot_analyzer.engines.servers.connection import Fault, Refusal, Unreachable
from cot_analyzer.engines.servers.health import NO_ACCESS, Health, backoff
from cot_analyzer.engines.servers.server import Server

PATIENCE_PER_RETRY_SECONDS = 30.0
# So many in a row raise the question whether the server works at all.
SUSPECT_FAULTS = 3
SUSPECT_REFUSALS = 8
# A request that has seen this many outages may be their cause.
MAX_OUTAGES = 5
# These say nothing about the prompt.
_UNAVAILABLE = (HTTPStatus.TOO_MANY_REQUESTS, HTTPStatus.BAD_GATEWAY, HTTPStatus.SERVICE_UNAVAILABLE)


class Pool:
    def __init__(self, servers: Sequence[Server], options: ServerOptions) -> None:
        self._options = options
        self._change = asyncio.Event()
        patience = PATIENCE_PER_RETRY_SECONDS * options.retries if options.patience is None else options.patience
        self.members = [Health(server, patience, self._wake) for server in servers]

    def why_hopeless(self) -> str | None:
        """What is wrong with each server, once none is worth waiting for."""
        causes = [member.why_hopeless() for member in self.members]
        return " ".join(filter(None, causes)) if all(causes) else None

    async def serve(self, request: Request) -> Result:
        """Gets a request answered by some server.

        Waits for as long as no server works. A failure is `retryable` if it was a server's fault.
        """
        member, strikes, outages, served_before = None, 0, 0, self._served()
        refused_by: set[Health] = set()
        while True:
            member = await self._acquire(avoid=refused_by | {member})
            outcome = await self._ask(member, request)
            if isinstance(outcome, Refusal):
                refused_by.add(member)
                if await self._refusal_stands(member, refused_by):
                    return Failure(f"{member.server.name}: {outcome}")
                continue
            if not isinstance(outcome, Fault):
                return outcome
            # Waiting one's turn under a rate limit is no failed try, as long as others get theirs.
            in_line = outcome.status == HTTPStatus.TOO_MANY_REQUESTS and self._served() > served_before
            strikes, served_before = strikes + (not in_line), self._served()
            if await self._wait_to_retry(member, outcome, strikes):
                continue
            unavailable = outcome.status in _UNAVAILABLE or isinstance(outcome, Unreachable)
            works = await member.works(outcome)
            # A server that was unavailable may have come back just now, so that gets one more series of tries.
            if outages >= MAX_OUTAGES or (works and (outages or not unavailable)):
                return Failure(f"{member.server.name}: {outcome}", retryable=True)
            strikes, outages = 0, outages + 1

    async def _ask(self, member: Health, request: Request) -> Result | Refusal | Fault:
        try:
            result = await member.server.ask(request)
        except Refusal as refusal:
            member.refusals_in_a_row += 1
            return refusal
        except Fault as fault:
            member.faults_in_a_row += 1
            return fault
        finally:
            member.busy -= 1
            self._wake()
        if not isinstance(result, Failure):
            member.succeed(request)
        return result

    async def _refusal_stands(self, member: Health, refused_by: set[Health]) -> bool:
        """Whether the request is at fault. A server may refuse everything, as for an account without credit."""
        if member.served or member.refusals_in_a_row >= SUSPECT_REFUSALS:
            return await member.works()
        return all(other in refused_by for other in self.members if other.is_up and not other.pause_left)

    async def _wait_to_retry(self, member: Health, fault: Fault, strikes: int) -> bool:
        """Whether simply to try again. If so, this waits as long as the fault calls for."""
        wait = fault.retry_after or backoff(strikes)
        holds_for_all = fault.retry_after is not None or fault.status == HTTPStatus.TOO_MANY_REQUESTS
        if holds_for_all:
            member.pause(wait)
        is_final = fault.status in (*NO_ACCESS, HTTPStatus.NOT_FOUND) or member.asks_too_long_a_pause
        if is_final or strikes > self._options.retries:
            return False
        if len(self.members) > 1 and member.faults_in_a_row >= SUSPECT_FAULTS:
            member.watch(fault)  # A dead server is never busy, and would draw every request.
        if not holds_for_all:
            await asyncio.sleep(wait)
        return True

    async def _acquire(self, avoid: Collection[Health | None]) -> Health:
        """The least busy server that works, and not one of `avoid` if there is another."""
        while True:
            working = [member for member in self.members if member.is_up]
            ready = [member for member in working if not member.pause_left]
            others = [member for member in ready if member not in avoid] or ready
            free = [member for member in others if member.busy < self._options.concurrency]
            if free:
                chosen = min(free, key=lambda member: member.busy)
                chosen.busy += 1
                return chosen
            pauses = [member.pause_left for member in working if member not in ready]
            with suppress(TimeoutError):
                async with asyncio.timeout(min(pauses, default=None)):
                    await self._change.wait()

    def _wake(self) -> None:
        self._change.set()
        self._change.clear()

    def _served(self) -> int:
        return sum(member.served for member in self.members)
