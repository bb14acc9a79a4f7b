"""Carries changes between processes, so that work is pushed and not polled for."""

from contextlib import closing
from functools import partial
from typing import get_args

import trio

from actors.runtime.live import Live
from archond.journal import hosts, store
from archond.model.changes import Change, Sweep
from archond.system import control_socket, platform

SWEEP_SECONDS = 60
_BETWEEN_TELLINGS = 0.02


async def sweep(runtime: Live, every: float = SWEEP_SECONDS) -> None:
    """The safety net under lost messages, and a moment to tidy up."""
    while True:
        await trio.sleep(every)
        runtime.publish([Sweep()])
        platform.return_free_memory()


async def tell_daemon(runtime: Live) -> None:
    """From a command to its home's daemon. PostgreSQL does that by itself."""
    with runtime.changes.subscribe(*get_args(Change), look_first=False) as mailbox:
        news: list[Change] = []
        try:
            while True:
                news = [change for change in await mailbox.take() if change != Sweep()]
                await runtime.offload(partial(control_socket.tell_daemon, runtime.home, news))
                news = []
                await trio.sleep(_BETWEEN_TELLINGS)
        finally:
            control_socket.tell_daemon(runtime.home, news + mailbox.take_nowait())


async def listen_to_postgres(runtime: Live) -> None:
    """Hear what other hosts commit, and let them see that this one is alive."""
    from archond.journal.postgres import Postgres

    database = await runtime.offload(partial(store.connect, runtime.home))
    assert isinstance(database, Postgres)
    with closing(database):
        host = runtime.host
        await runtime.offload(partial(database.listen_as, host))
        runtime.publish([Sweep()])  # For what happened while nobody listened.
        while True:
            if runtime.host != host:
                host = runtime.host
                await runtime.offload(partial(database.listen_as, host))
            if host:
                await runtime.commit(partial(hosts.seen, host=host, home=runtime.home.id))
            with trio.move_on_after(hosts.HEARTBEAT_SECONDS):
                while True:
                    runtime.publish(database.changes_of_others())
                    await trio.lowlevel.wait_readable(database.connection.fileno())
