"""The journal writer. All that is waiting when it looks shares one transaction and one sync.

A thread that waits for a database can't be interrupted. So when an answer is overdue, everyone who
waits for it is refused, as is each newcomer, and only the writer waits on.
"""

import math
import time
from collections.abc import Callable
from contextlib import closing, suppress
from functools import partial
from typing import TYPE_CHECKING, Any, TypeVar, cast

import trio
from msgspec import Struct

from actors.runtime.journal_health import JournalHealth
from actors.runtime.mailbox import Changes
from actors.runtime.sequel import Applied, Sequel, apply_with_sequel
from archond.config.home import Home
from archond.errors import Unavailable
from archond.journal import store
from archond.journal.database import LOCK_WAIT_SECONDS, Database, Locked, Swapped
from archond.journal.transaction import Lengthy, Transaction
from archond.model.changes import Sweep

if TYPE_CHECKING:
    from archond.journal.postgres import Postgres
    from archond.journal.sqlite_custody import Custody

T = TypeVar("T")

MAX_GROUP = 256
MAX_WAITING = 4096
"""Beyond this, senders wait for room."""
READERS = 4
HUNG_SECONDS = LOCK_WAIT_SECONDS + 1
"""For one statement or sync. A wait for a lock ends sooner, with its own message."""
WATCH_SECONDS = 3
PROBE_SECONDS = 2
"""How long a trial write counts as news, and how long it is waited for."""

_LONGEST_READ_SECONDS = 40
"""A server that is alive ends a statement before that."""


class _Reply:
    def __init__(self) -> None:
        self.ready = trio.Event()
        self.value: Any = None

    def give(self, value: object) -> None:
        if not self.ready.is_set():
            self.value = value
            self.ready.set()


class Commit(Struct, frozen=True, tag=True):
    work: store.Work[Any]
    reply: _Reply


class Journal:
    """It has threads of its own, so nothing else that a process does can starve it of them."""

    def __init__(
        self, home: Home, database: Database, changes: Changes, *, serves_others: bool
    ) -> None:
        self.shared = database.shared
        self.next_sequel: Callable[[], Sequel | None] = lambda: None
        """Asked on the loop, before each group."""
        self._serves_others = serves_others
        self._home = home
        self._database = database
        self._changes = changes
        self._sender, self._commits = trio.open_memory_channel[Commit](MAX_WAITING)
        self._idle_readers: list[Database] = []
        self._writing = trio.CapacityLimiter(1)
        self._reading = trio.CapacityLimiter(READERS)
        self._reads: set[trio.CancelScope] = set()
        self._group: list[Commit] = []
        self._waiting_since = math.inf
        self._is_hung = False
        self._health = JournalHealth()
        self._probe: Commit | None = None
        self._probed_at = -math.inf
        self._custody: Custody | None = None
        if not self.shared:
            self._prepare_sqlite()
        self._use_batches(database)

    def _use_batches(self, database: Database) -> None:
        if self.shared and self._serves_others:
            cast("Postgres", database).use_batches()

    def _prepare_sqlite(self) -> None:
        """The one reader opens now, since opening can wait for a lock, or find other files."""
        from archond.journal.sqlite import SQLite

        writer, reader = self._database, store.connect(self._home)
        assert isinstance(writer, SQLite) and isinstance(reader, SQLite)
        reader.waits_for_locks = False
        self._idle_readers.append(reader)
        if self._serves_others:
            from archond.journal.sqlite_custody import Custody

            self._custody = Custody(writer)
            writer.checks_files = False  # In a thread, each `stat` would queue for the interpreter.

    async def release(self) -> None:
        """Once the writer has stopped for good."""
        if self._custody:
            # A write that hangs may still hold the writer's thread.
            await trio.to_thread.run_sync(self._custody.release, limiter=self._reading)

    async def read(self, work: store.Work[T]) -> T:
        try:
            if self.shared:
                return await self._read_in_thread(work)
            if isinstance(self._health.failure, Swapped):
                self._check_files()  # What is open may be neither the old journal nor the new.
            # An indexed SQLite read waits for nobody, and takes less time than reaching a thread.
            try:
                return self._read(work)
            except Locked:
                return await self._read_once_unlocked(work)
        except Unavailable as error:
            self._health.failed(error)
            raise

    async def _read_once_unlocked(self, work: store.Work[T]) -> T:
        """Another process is recovering the log."""
        with trio.move_on_after(LOCK_WAIT_SECONDS):
            while True:
                await trio.sleep(0.005)
                with suppress(Locked):
                    return self._read(work)
        return self._read(work)

    async def _read_in_thread(self, work: store.Work[T]) -> T:
        if not self._is_hung:
            with trio.move_on_after(_LONGEST_READ_SECONDS) as scope:
                self._reads.add(scope)
                try:
                    return await trio.to_thread.run_sync(
                        self._read, work, limiter=self._reading, abandon_on_cancel=True
                    )
                finally:
                    self._reads.remove(scope)
        raise self._no_answer()

    def _read(self, work: store.Work[T]) -> T:
        try:
            reader = self._idle_readers.pop()
        except IndexError:
            reader = store.connect(self._home)
            self._use_batches(reader)
        try:
            return store.read(reader, work)
        finally:
            self._idle_readers.append(reader)

    async def commit(self, work: store.Work[T]) -> T:
        """If the caller is cancelled while it waits, the work still commits."""
        if self._is_hung:
            await trio.lowlevel.checkpoint()
            raise self._no_answer()
        commit = Commit(work, _Reply())
        try:
            self._sender.send_nowait(commit)
        except trio.WouldBlock:
            await self._sender.send(commit)
        await commit.reply.ready.wait()
        if isinstance(commit.reply.value, Exception):
            raise commit.reply.value
        return commit.reply.value  # type: ignore[no-any-return]

    async def trouble(self) -> Unavailable | None:
        """Why a delivery could not be recorded now. However often it is asked, it writes seldom."""
        if time.monotonic() - self._probed_at >= PROBE_SECONDS or not self._has_its_files():
            self._send_probe()
        if probe := self._probe:
            with trio.move_on_after(PROBE_SECONDS):
                await probe.reply.ready.wait()
            if not probe.reply.ready.is_set():
                return self._health.trouble or self._no_answer()
        try:
            if self._custody:
                self._custody.require_room()
        except Unavailable as error:
            return error
        return self._health.trouble

    async def examine(self) -> list[str]:
        """As `Database.examine`, on a connection of its own. Damage that it finds is remembered."""

        def look() -> list[str]:
            with closing(store.connect(self._home)) as database:
                return database.examine()

        try:
            return await trio.to_thread.run_sync(look, abandon_on_cancel=True)
        except Unavailable as error:
            self._health.failed(error)
            raise

    async def write(self) -> None:
        async with trio.open_nursery() as nursery:
            if self._serves_others:
                nursery.start_soon(self._watch)
            while True:
                self._group = [await self._commits.receive()]
                with suppress(trio.WouldBlock):
                    while len(self._group) < MAX_GROUP:
                        self._group.append(self._commits.receive_nowait())
                await self._write_group(self._group)

    async def _write_group(self, group: list[Commit]) -> None:
        results: list[Any] = [Unavailable("The journal writer stopped")] * len(group)
        try:
            applied = await self._commit_group([commit.work for commit in group])
            results = applied.results
            applied.committed()
            self._changes.publish(applied.unanswered)
            # Only a probe proves anything: other work may have had nothing to write.
            if self._health.failure and self._probe in group:
                self._health.recovered()
                self._changes.publish([Sweep()])  # A commit may have outlived its refusal.
        except Unavailable as error:
            self._health.failed(error)
            results = [Unavailable(error.message, hint=error.hint) for _ in group]
        finally:
            self._is_hung, self._group = False, []
            for commit, result in zip(group, results, strict=True):
                commit.reply.give(result)

    async def _commit_group(self, works: list[store.Work[Any]]) -> Applied:
        database = self._database
        apply = partial(apply_with_sequel, database, works, self.next_sequel())
        if self.shared:
            return await self._in_thread(partial(self._commit_to_server, apply))
        # Only the waits go to a thread. There, each statement would queue for the interpreter
        # behind a busy event loop, for a hundred times as long as it runs.
        try:
            self._check_files()  # Or this could write into the log of another database.
            if not database.begin_write(wait=False):
                await self._in_thread(database.begin_write)
                self._require_not_refused()
                self._check_files()
            if any(isinstance(work, Lengthy) for work in works):
                applied = await self._in_thread(apply)
                self._require_not_refused()
            else:
                applied = apply()
            if self._serves_others:
                await self._in_thread(partial(database.commit, applied.changes))
            else:  # A command has nothing to do until the sync ends, and so spares the hop.
                database.commit(applied.changes)
            self._check_files()  # Or we could acknowledge what no later start will find.
            while self._custody and self._custody.owes_sync:
                await self._in_thread(self._custody.sync_names)
                self._check_files()
        except Exception as error:  # After a cancellation, a thread may still have the connection.
            database.rollback()
            if isinstance(error, Swapped) and self._custody and self._custody.wants_rescue():
                await self._in_thread(self._custody.rescue)
                self._check_files()  # It now says where the copy is.
            raise
        return applied

    def _commit_to_server(self, apply: Callable[[], Applied]) -> Applied:
        with store.undone_on_error(self._database):
            self._database.begin_write()
            self._require_not_refused()
            applied = apply()
            self._require_not_refused()
            self._database.commit(applied.changes)
        return applied

    def _require_not_refused(self) -> None:
        """A sender that got 503 sends again, and may have no id by which to tell the repeat."""
        if self._is_hung:
            raise self._no_answer()

    async def _in_thread(self, wait: Callable[[], T]) -> T:
        self._waiting_since = time.monotonic()
        try:
            # A command goes on using the connection after its event loop has ended.
            return await trio.to_thread.run_sync(
                wait, limiter=self._writing, abandon_on_cancel=self._serves_others
            )
        finally:
            self._waiting_since = math.inf

    async def _watch(self) -> None:
        """Notice a hang, a swap and the end of either, though nobody commits."""
        while True:
            await trio.sleep(max(0, min(WATCH_SECONDS, self._patience_left())))
            if self._patience_left() <= 0:
                self._refuse_all()
            elif self._reads or self._health.failure or not self._has_its_files():
                self._send_probe()  # It also tells a read that is slow from one that hangs.

    def _patience_left(self) -> float:
        since = math.inf if self._is_hung else max(self._waiting_since, self._database.asked_at)
        return since + HUNG_SECONDS - time.monotonic()

    def _refuse_all(self) -> None:
        self._is_hung = True
        self._health.failed(self._no_answer())
        for scope in self._reads:
            scope.cancel()
        for commit in self._group:
            commit.reply.give(self._no_answer())
        with suppress(trio.WouldBlock):
            while True:
                self._commits.receive_nowait().reply.give(self._no_answer())

    def _no_answer(self) -> Unavailable:
        if self.shared:
            return Unavailable("The PostgreSQL journal does not answer", hint="check its server")
        return Unavailable(
            f"The journal {self._home.journal} does not answer",
            hint="check its disk, and whether another process holds it",
        )

    def _send_probe(self) -> None:
        if self._is_hung or (self._probe and not self._probe.reply.ready.is_set()):
            return
        with suppress(trio.WouldBlock):
            self._sender.send_nowait(probe := Commit(_touch, _Reply()))
            self._probe, self._probed_at = probe, time.monotonic()

    def _check_files(self) -> None:
        if self._custody:
            self._custody.check()

    def _has_its_files(self) -> bool:
        """One that was put back counts once a commit has synced its name."""
        try:
            self._check_files()
        except Swapped:
            return False
        return not (self._custody and self._custody.owes_sync)


def _touch(tx: Transaction) -> None:
    tx.database.touch()
