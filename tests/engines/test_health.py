"""The watcher of a server that is down."""

import asyncio
from types import SimpleNamespace

from cot_analyzer.engines.base import Request
from cot_analyzer.engines.servers.connection import Fault, Refusal
from cot_analyzer.engines.servers.health import Health
from cot_analyzer.recipe import Prompt, Sampling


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


def test_a_reply_that_was_on_its_way_does_not_hide_a_pause_that_is_too_long():
    async def cause():
        health = Health(SimpleNamespace(name="limited"), patience=1, changed=lambda: None)
        health.pause(86_400)
        assert not await health.works(Fault("status 429", 429, 86_400))
        health.record_success(Request(Prompt().messages("1 + 1?"), Sampling(), seed=0))
        return health.reason_to_give_up()

    assert "asks for a pause of 86," in str(asyncio.run(cause()))
