"""The runtime of a command that works without a daemon.

Each method blocks where the daemon's would suspend, so none may `await` anything. That lets an
operation run to its end with no event loop, as `archond.coroutines` explains.
"""

import time
from collections.abc import Callable, Sequence
from functools import cached_property
from typing import TypeVar

from archond.config.home import Home
from archond.journal import store
from archond.journal.database import Database
from archond.model.actor import ActorState
from archond.model.changes import Change, FinallyOwed
from archond.model.refusals import Refusals
from archond.model.run import Run
from archond.operations import location
from archond.operations.base import DaemonLifetime
from archond.system import control_socket
from archond.system.owners import become_owner, daemon_of

T = TypeVar("T")


class Cold:
    host: str | None = None
    is_daemon = False
    lifetime: DaemonLifetime | None = None

    def __init__(self, home: Home) -> None:
        self.home = home
        self.refusals = Refusals()
        self.addresses: dict[str, str] = {}

    @cached_property
    def owner(self) -> str:
        return become_owner(self.home)

    @cached_property
    def database(self) -> Database:
        return location.open_journal(self.home)

    @property
    def is_shared(self) -> bool:
        return self.database.shared

    async def read(self, work: store.Work[T]) -> T:
        return store.read(self.database, work)

    async def commit(self, work: store.Work[T]) -> T:
        result, changes = store.commit(self.database, work)
        if not self.database.shared:
            self.publish(changes)
        if FinallyOwed() in changes:
            self.have_finally_run()
        return result

    def have_finally_run(self) -> None:
        """A daemon runs what is owed by itself."""
        from archond.system.program import start_finally_runner

        if daemon_of(self.home) is None:
            start_finally_runner(self.home)

    async def offload(self, work: Callable[[], T]) -> T:
        return work()

    async def sleep(self, seconds: float) -> None:
        time.sleep(seconds)  # noqa: ASYNC251

    async def start(self, runs: Sequence[Run]) -> None:
        from archond.system.program import start_detached

        for run in runs:
            start_detached(self.home, run)

    def publish(self, changes: Sequence[Change]) -> None:
        control_socket.tell_daemon(self.home, changes)

    def actors(self) -> list[ActorState]:
        return []

    async def journal_trouble(self) -> None:
        return None

    async def examine_journal(self) -> list[str]:
        return self.database.examine()
