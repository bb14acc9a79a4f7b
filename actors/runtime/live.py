"""The runtime of a process that has actors: the daemon, or a command that executes a run."""

import math
from collections.abc import Awaitable, Callable, Mapping, Sequence
from typing import TYPE_CHECKING, NamedTuple, Protocol, TypeVar

import trio

from actors.runtime.journal import Journal
from actors.runtime.keeper import HomeKeeper
from actors.runtime.mailbox import Changes
from actors.runtime.snapshots import Snapshots
from archond.blocking.waiting import in_thread
from archond.errors import Unavailable
from archond.journal.store import Work
from archond.keeper.links import Keepers, OwnKeeper
from archond.model.actor import ActorState
from archond.model.changes import Change
from archond.model.health import Status
from archond.model.run import Run
from archond.model.user import OPERATOR
from archond.operations.base import Context, DaemonLifetime
from archond.operations.cold import Cold
from archond.system.locks import is_locked

if TYPE_CHECKING:
    from archond.system.handover import Sockets
    from archond.triggers.file import TriggersFile

T = TypeVar("T")


class Wanted(NamedTuple):
    definition: object
    """The child is replaced when this changes, and is otherwise left alone."""
    run: Callable[[], Awaitable[object]]


class Children(Protocol):
    """A manager's actors. They outlive its restarts, and so must whatever they share with it."""

    async def reconcile(self, wanted: Mapping[str, Wanted]) -> None:
        """Stop the children that are not wanted as they are, and start those that are missing."""

    def add(self, name: str, run: Callable[[], Awaitable[object]], *, restart: bool = True) -> None:
        """Start a child that ends by itself. If it raises, restart it after a growing wait."""

    def names(self) -> set[str]:
        """Of the children that have not ended."""


class OpenListener(Protocol):
    """What a restart needs of one."""

    async def until_none_is_older_than(self, seconds: float) -> None: ...

    async def hand_over(self, within: float) -> "Sockets": ...


class Live:
    def __init__(self, cold: Cold, *, is_daemon: bool = False, host: str | None = None) -> None:
        """Take over a cold runtime's connection and its identity as an owner."""
        self.home = cold.home
        self.owner = cold.owner
        self.is_daemon = is_daemon
        self.lifetime: DaemonLifetime | None = None
        self.is_shared = cold.is_shared
        self.host = host
        self.changes = Changes()
        self.journal = Journal(cold.home, cold.database, self.changes, serves_others=is_daemon)
        self.keeper: Keepers = HomeKeeper(cold.home) if is_daemon else OwnKeeper(cold.home.records)
        self.snapshots = Snapshots()
        self.stopping = trio.Event()
        """Once it is set, each run pauses before its next step."""
        self.addresses: dict[str, str] = {}
        """Where each listener is open, by its name."""
        self.listeners: dict[str, OpenListener] = {}
        self.inherited: dict[str, Sockets] = {}
        """After a restart, the sockets that no listener has taken up yet."""
        self.refusals = cold.refusals
        self.behind: set[str] = set()
        """The sources whose live deliveries are deferred, until missed ones have been fetched."""
        self.triggers: TriggersFile
        """In a daemon, the last good triggers.toml."""
        self.trigger_statuses: dict[str, Status] | None = None
        """Of those that are not `active`, once all are judged. A page then need not judge all."""
        self.tree: Callable[[], list[ActorState]] = list
        self.executing: dict[Callable[[], None], Run] = {}
        """The runs that this process executes, each under what stops it."""
        # It is bounded by admission, since each run in it counts against the host's limit.
        self._to_execute, self.admitted = trio.open_memory_channel[Run](math.inf)

    @property
    def operator(self) -> Context:
        return Context(self, OPERATOR)

    async def read(self, work: Work[T]) -> T:
        return await self.journal.read(work)

    async def commit(self, work: Work[T]) -> T:
        return await self.journal.commit(work)

    async def offload(self, work: Callable[[], T]) -> T:
        return await in_thread(work)

    async def sleep(self, seconds: float) -> None:
        await trio.sleep(seconds)

    async def start(self, runs: Sequence[Run]) -> None:
        self.hand_to_owners(runs)

    def hand_to_owners(self, runs: Sequence[Run]) -> None:
        for run in runs:
            # A pending run whose log is locked has a detached owner on its way.
            if run.status == "running" or not is_locked(self.home.detached_log(run.id)):
                self._to_execute.send_nowait(run)

    def publish(self, changes: Sequence[Change]) -> None:
        self.changes.publish(changes)

    def actors(self) -> list[ActorState]:
        return self.tree()

    async def journal_trouble(self) -> Unavailable | None:
        return await self.journal.trouble()

    async def examine_journal(self) -> list[str]:
        return await self.journal.examine()
