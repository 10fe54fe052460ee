"""The watcher of a server that is down."""

import asyncio
from types import SimpleNamespace

from cot_analyzer.engines.servers.connection import Refusal
from cot_analyzer.engines.servers.health import Health


def test_it_stops_when_it_is_cancelled_just_as_a_trial_fails():
    """Or else closing the engine waits for ever. No real server can be timed to hit that moment."""

    async def watcher_stops():
        async def ask(request):
            watcher.cancel()
            raise Refusal("no credit left")

        server = SimpleNamespace(name="broke", inspect=lambda: asyncio.sleep(0), ask=ask)
        health = Health(server, patience=1, changed=lambda: None)
        assert await health.works()
        health.watch()
        (watcher,) = asyncio.all_tasks() - {asyncio.current_task()}
        await asyncio.wait([watcher], timeout=10)
        return watcher.cancelled()

    assert asyncio.run(watcher_stops())
