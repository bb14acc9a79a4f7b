"""Carries changes between processes, so that work is pushed and not polled for."""

from contextlib import closing
from functools import partial
from typing import TYPE_CHECKING, get_args

import trio

from actors.runtime.live import Live
from archond.config.home import Home
from archond.journal import hosts, store
from archond.model.changes import ROUTINE_SWEEP, Change, Sweep
from archond.system import control_socket, platform

if TYPE_CHECKING:
    from archond.journal.postgres import Postgres

SWEEP_SECONDS = 60
_BETWEEN_TELLINGS = 0.02


async def sweep(runtime: Live, every: float = SWEEP_SECONDS) -> None:
    """Have every actor look at the journal at an interval, in case a message was lost."""
    while True:
        await trio.sleep(every)
        runtime.publish(ROUTINE_SWEEP)
        platform.return_free_memory()


async def tell_daemon(runtime: Live) -> None:
    """From a command to its home's daemon. PostgreSQL does that by itself."""
    with runtime.changes.subscribe(*get_args(Change), look_first=False) as mailbox:
        home = runtime.home
        news: list[Change] = []
        try:
            while True:
                news = [change for change in await mailbox.take() if change != Sweep()]
                if control_socket.exists(home):  # Or the hop to a thread would be for nothing.
                    await runtime.offload(partial(control_socket.tell_daemon, home, news))
                news = []
                await trio.sleep(_BETWEEN_TELLINGS)
        finally:
            control_socket.tell_daemon(home, news + mailbox.take_nowait())


async def listen_to_postgres(runtime: Live) -> None:
    """Hear what other hosts commit, and let them see that this one is alive."""
    while True:
        host = runtime.host
        # A server that does not answer must not hold up a stop.
        listen = partial(_listen, runtime.home, host)
        with closing(await trio.to_thread.run_sync(listen, abandon_on_cancel=True)) as database:
            runtime.publish([Sweep()])  # For what happened while nobody listened.
            while runtime.host == host:
                if host:
                    await runtime.commit(partial(hosts.seen, host=host, home=runtime.home.id))
                with trio.move_on_after(hosts.HEARTBEAT_SECONDS):
                    while True:
                        runtime.publish(database.changes_of_others())
                        await trio.lowlevel.wait_readable(database.connection.fileno())


def _listen(home: Home, host: str | None) -> "Postgres":
    from archond.journal.postgres import Postgres

    database = store.connect(home)
    assert isinstance(database, Postgres)
    try:
        database.listen_as(host)
    except BaseException:
        database.close()
        raise
    return database
