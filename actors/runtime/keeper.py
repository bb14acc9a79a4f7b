"""The daemon's end of its keeper, which it starts when the first step needs one."""

from collections.abc import Callable
from typing import TypeVar

import trio

from archond.config.home import Home
from archond.errors import Unavailable
from archond.keeper.launching import find_keeper, keeper_trouble, start_keeper
from archond.keeper.links import Link, SocketLink
from archond.log import log

T = TypeVar("T")

_WATCH_SECONDS = 5


class HomeKeeper:
    def __init__(self, home: Home) -> None:
        self._home = home
        self._hang: str | None = None
        self._start_failure: str | None = None
        self._is_finding = False
        self._link: SocketLink | None = None
        self._wanted = trio.Event()
        self._linked = trio.Event()
        self._has_let_go = False

    @property
    def trouble(self) -> str | None:
        return self._hang or self._start_failure

    async def link(self) -> Link:
        """Waits for as long as no keeper can be started. The supervisor shows why."""
        while self._link is None or self._link.is_broken:
            self._wanted.set()
            await self._linked.wait()
        return self._link

    def let_go(self) -> None:
        self._has_let_go = True
        if self._link:
            self._link.let_go()

    async def run(self, task_status: trio.TaskStatus[None] = trio.TASK_STATUS_IGNORED) -> None:
        """Ready once a keeper that was there has caught up, so that its records can be believed."""
        async with trio.open_nursery() as nursery:
            nursery.start_soon(self._watch)
            await self._carry(task_status)
            nursery.cancel_scope.cancel()

    async def _watch(self) -> None:
        """Notice a keeper that hangs, while something waits for it."""
        while True:
            await trio.sleep(_WATCH_SECONDS)
            if self._hang or self._is_finding or (self._link and self._link.is_awaited):
                before, self._hang = self._hang, await self._in_thread(keeper_trouble)
                if self._hang and not before:
                    log.warning("keeper_trouble", problem=self._hang)
                elif before and not self._hang:
                    log.info("keeper_trouble_ended")

    async def _carry(self, task_status: trio.TaskStatus[None]) -> None:
        self._is_finding = True
        connection = await self._in_thread(find_keeper)
        self._is_finding = False
        task_status.started()
        while connection is None:
            await self._wanted.wait()
            try:
                connection = await self._in_thread(start_keeper)
            except Unavailable as error:
                self._start_failure = str(error)
                raise
            log.info("keeper_started")
        self._start_failure = None
        if self._has_let_go:
            connection.close()
            return
        self._link = SocketLink(connection)
        self._linked.set()
        self._wanted, self._linked = trio.Event(), trio.Event()
        await self._link.carry()
        raise Unavailable("The keeper has died", hint=f"see {self._home.logs / 'keeper.log'}")

    async def _in_thread(self, connect: Callable[[Home], T]) -> T:
        return await trio.to_thread.run_sync(
            connect, self._home, abandon_on_cancel=True, limiter=trio.CapacityLimiter(1)
        )
