"""The journal writer. All that is waiting when it looks shares one transaction and one sync."""

from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Any, TypeVar

import trio
from msgspec import Struct

from actors.runtime.mailbox import Changes
from archond.config.home import Home
from archond.errors import Unavailable
from archond.journal import store
from archond.journal.database import Database
from archond.model.changes import Change

T = TypeVar("T")

MAX_GROUP = 256
MAX_WAITING = 4096
"""Beyond this, senders wait for room."""
READERS = 4


class _Reply:
    def __init__(self) -> None:
        self.ready = trio.Event()
        self.value: Any = None


class Commit(Struct, frozen=True, tag=True):
    work: store.Work[Any]
    reply: _Reply


class Journal:
    """It has threads of its own, so nothing else that a process does can starve it of them."""

    def __init__(
        self, home: Home, database: Database, changes: Changes, *, serves_others: bool
    ) -> None:
        self.shared = database.shared
        self._serves_others = serves_others
        self._home = home
        self._database = database
        self._changes = changes
        self._sender, self._commits = trio.open_memory_channel[Commit](MAX_WAITING)
        self._idle_readers: list[Database] = []
        self._writing = trio.CapacityLimiter(1)
        self._reading = trio.CapacityLimiter(READERS)

    async def read(self, work: store.Work[T]) -> T:
        if self.shared:
            return await trio.to_thread.run_sync(self._read, work, limiter=self._reading)
        # An indexed SQLite read waits for nobody, and takes less time than reaching a thread.
        return self._read(work)

    def _read(self, work: store.Work[T]) -> T:
        try:
            reader = self._idle_readers.pop()
        except IndexError:
            reader = store.connect(self._home)
        try:
            return store.read(reader, work)
        finally:
            self._idle_readers.append(reader)

    async def commit(self, work: store.Work[T]) -> T:
        """If the caller is cancelled while it waits, the work still commits."""
        commit = Commit(work, _Reply())
        try:
            self._sender.send_nowait(commit)
        except trio.WouldBlock:
            await self._sender.send(commit)
        await commit.reply.ready.wait()
        if isinstance(commit.reply.value, Exception):
            raise commit.reply.value
        return commit.reply.value  # type: ignore[no-any-return]

    async def write(self) -> None:
        while True:
            group = [await self._commits.receive()]
            with suppress(trio.WouldBlock):
                while len(group) < MAX_GROUP:
                    group.append(self._commits.receive_nowait())

            results: list[Any] = [Unavailable("The journal writer stopped") for _ in group]
            try:
                results, changes = await self._commit_group([commit.work for commit in group])
                self._changes.publish(changes)
            except Unavailable as error:
                results = [Unavailable(error.message, hint=error.hint) for _ in group]
            finally:
                for commit, result in zip(group, results, strict=True):
                    commit.reply.value = result
                    commit.reply.ready.set()

    async def _commit_group(self, works: list[store.Work[Any]]) -> tuple[list[Any], list[Change]]:
        database = self._database
        if self.shared:
            return await self._in_thread(partial(store.commit_group, database, works))
        # Only the waits go to a thread. There, each statement would queue for the interpreter
        # behind a busy event loop, for a hundred times as long as it runs.
        with store.undone_on_error(database):
            if not database.begin_write(wait=False):
                await self._in_thread(database.begin_write)
            results, changes = store.apply_group(database, works)
            if self._serves_others:
                await self._in_thread(partial(database.commit, changes))
            else:  # A command has nothing to do until the sync ends, and so spares the hop.
                database.commit(changes)
        return results, changes

    async def _in_thread(self, wait: Callable[[], T]) -> T:
        return await trio.to_thread.run_sync(wait, limiter=self._writing)
