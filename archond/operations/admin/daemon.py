"""The daemon itself: how it is doing, and telling it what others have committed."""

import os

from archond import __version__
from archond.journal import hosts, listing
from archond.journal.transaction import Transaction
from archond.model.actor import ActorState, Host
from archond.model.base import View
from archond.model.changes import Change
from archond.operations.base import Context, Nothing, operation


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


@operation("daemon.status", "read")
async def status(context: Context, request: Nothing) -> Status:
    """The daemon, its tree of actors, the hosts that share its journal, and the count of runs."""
    runtime = context.runtime

    def look(tx: Transaction) -> Status:
        return Status(
            version=__version__,
            home=str(runtime.home.path),
            store="postgresql" if tx.database.shared else "sqlite",
            pid=os.getpid() if runtime.is_daemon else None,
            host=runtime.host,
            listeners=runtime.addresses,
            runs={name: n for name, n in listing.counts(tx).items() if n},
            hosts=hosts.all_hosts(tx),
            actors=runtime.actors(),
        )

    return await runtime.read(look)


@operation("daemon.announce", "operator")
async def announce(context: Context, request: Announce) -> Nothing:
    """Wake the actors that care about what another process committed."""
    context.runtime.publish(request.changes)
    return Nothing()
