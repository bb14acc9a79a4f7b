"""The daemon itself: how it is doing, and telling it what others have committed."""

import os
from collections import Counter
from functools import partial

from archond import __version__
from archond.errors import Unavailable
from archond.journal import global_pause, hosts, listing
from archond.model.actor import ActorState, Host
from archond.model.base import View
from archond.model.changes import Change
from archond.model.global_pause import GlobalPause
from archond.operations.base import Context, Nothing, Runtime, operation


class Announce(View, frozen=True):
    changes: list[Change]


class Status(View, frozen=True):
    version: str
    home: str
    store: str
    pid: int | None
    """The daemon's, if one is running."""
    host: str | None
    listeners: dict[str, str]
    runs: dict[str, int]
    hosts: list[Host]
    actors: list[ActorState]
    journal_trouble: str | None = None
    """Why the daemon can't rely on its journal. `runs` and `hosts` may then be left empty."""
    paused: GlobalPause | None = None
    stopping: bool = False
    """It starts nothing, and exits once its running steps have ended."""
    keeper_trouble: str | None = None
    unattended: dict[str, int] = {}
    """With no daemon, the running runs that have no owner, counted by what becomes of them."""


@operation("daemon.status", "read")
async def status(context: Context, request: Nothing) -> Status:
    """The daemon, its tree of actors, the hosts that share its journal, and the count of runs."""
    runtime = context.runtime
    trouble = await runtime.journal_trouble()
    try:
        counts, known, paused = await runtime.read(
            lambda tx: (listing.counts(tx), hosts.all_hosts(tx), global_pause.current(tx))
        )
    except Unavailable as error:
        if not runtime.is_daemon:
            raise
        counts, known, paused, trouble = {}, [], None, trouble or error
    return Status(
        version=__version__,
        home=str(runtime.home.path),
        store="postgresql" if runtime.is_shared else "sqlite",
        pid=os.getpid() if runtime.is_daemon else None,
        host=runtime.host,
        listeners=runtime.addresses,
        runs={name: n for name, n in counts.items() if n},
        hosts=known,
        actors=runtime.actors(),
        journal_trouble=str(trouble) if trouble else None,
        paused=paused,
        stopping=bool(runtime.lifetime and runtime.lifetime.is_stopping),
        keeper_trouble=await _keeper_trouble(runtime),
        unattended={}
        if runtime.is_daemon or not counts.get("running")
        else await _unattended(runtime),
    )


async def _keeper_trouble(runtime: Runtime) -> str | None:
    if not runtime.home.keeper_sockets():
        return None
    from archond.keeper.launching import keeper_trouble

    return await runtime.offload(partial(keeper_trouble, runtime.home))


async def _unattended(runtime: Runtime) -> dict[str, int]:
    from archond.operations.runs.recovery import without_owner

    home = runtime.home
    return Counter(
        fate
        for run in await runtime.read(partial(listing.owned, home=home.id))
        if run.status == "running" and run.owner and not run.parent_id
        if (fate := without_owner(home, run.id, run.owner))
    )


@operation("daemon.announce", "operator")
async def announce(context: Context, request: Announce) -> Nothing:
    """Wake the actors that care about what another process committed."""
    context.runtime.publish(request.changes)
    return Nothing()
