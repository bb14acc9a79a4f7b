"""Each kind of actor, made to raise in the real tree, comes back while deliveries continue."""

import math
import os

import httpx
import pytest
import trio

from actors.runtime.journal import Journal
from actors.runtime.mailbox import Mailbox
from archond.config.home import Home
from archond.operations.runs import dispatch, preparing, recovery
from archond.system.handover import Handover
from supervisors.daemon import assemble, run_daemon
from tests.support.site import HOST, signed

FAULTS = {
    "journal/writer": (Journal, "_commit_group"),
    "hosts/preparation": (preparing, "prepare"),
    "hosts/recovery": (recovery, "recover"),
    "hosts/timers": (Mailbox, "take"),
    "resources": (Mailbox, "take"),
    "resources/shared": (dispatch, "admit"),
    "runs": (trio.MemoryReceiveChannel, "receive"),
    "triggers": (Mailbox, "take"),
    "listeners/webhooks": (trio.SocketListener, "accept"),
    "listeners/control": (trio.SocketListener, "accept"),
}


def restarts(actors, path):
    name, _, rest = path.partition("/")
    found = [actor for actor in actors if actor.name == name]
    return found and (restarts(found[0].children, rest) if rest else found[0].restarts)


def actor_of(task):
    """Supervisors name their tasks by path, and a task inherits from those above it."""
    while task.name not in FAULTS and task.parent_nursery:
        task = task.parent_nursery.parent_task
    return task.name


@pytest.mark.parametrize("actor", FAULTS)
async def test_it_comes_back(site, monkeypatch, nursery, actor):
    site.workflow("noop", "mutates_checkout: false\nnodes: [{id: a, bash: echo ran >> ran}]")
    site.source(site.binding("noop"))
    monkeypatch.setattr(os, "environ", site.env | {"ARCHON_TRIGGER_HOST": HOST})
    holder, name = FAULTS[actor]
    original, faults = getattr(holder, name), [RuntimeError("injected")]

    async def faulty(*args, **options):
        if faults and actor_of(trio.lowlevel.current_task()) == actor:
            raise faults.pop()
        return await original(*args, **options)

    monkeypatch.setattr(holder, name, faulty)
    lifetime = assemble(Home(site.home), Handover())
    runtime = lifetime.runtime
    _, no_signals = trio.open_memory_channel(math.inf)
    nursery.start_soon(run_daemon, lifetime, no_signals, [])

    acknowledged = 0
    async with httpx.AsyncClient(trust_env=False, verify=False, timeout=2) as client:
        while acknowledged < 5 or not restarts(runtime.actors(), actor):
            await trio.sleep(0.02)
            if address := runtime.addresses.get("webhooks"):
                headers = signed(b"{}", f"delivery-{acknowledged}")
                url = f"{address}/webhooks/sources/orders"
                try:
                    acknowledged += (
                        await client.post(url, content="{}", headers=headers)
                    ).is_success
                except httpx.TransportError:
                    continue
    while len(site.sql("SELECT id FROM runs WHERE status = 'completed'")) < acknowledged:
        await trio.sleep(0.05)
    assert (site.project / "ran").read_text() == "ran\n" * acknowledged
    assert (faults, restarts(runtime.actors(), actor)) == ([], 1)
