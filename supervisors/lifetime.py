"""How a daemon ends: it stops, or it becomes the installed program.

    stop                 let go of the keeper ─> stop the tree ─> exit
    stop, with waiting   stop admitting ─> until no run executes ─> the same
    restart              check the new program ─> take the sockets from the listeners ─>
                         let go of the keeper ─> stop the tree ─> exec, with the sockets

Letting go leaves each running step to the keeper, and its run to the next daemon. A request to stop
overrides a restart that is under way, and one that does not wait overrides one that does.
"""

import os
import sys
from collections.abc import AsyncIterator
from contextlib import suppress
from functools import partial
from typing import NamedTuple

import psutil  # Now, since by a restart an upgrade may have removed its files.
import trio

from actors import systemd
from actors.runtime.live import Live
from archond.errors import Conflict, Unavailable
from archond.journal import finally_commands, listing, runs
from archond.journal.transaction import Transaction
from archond.log import log
from archond.model.lifetime import Departure, RestartDaemon, StopDaemon
from archond.model.run import Run
from archond.operations.runs.finally_commands import is_any_startable
from archond.system import handover, program
from archond.system.daemon_client import changed_environment, require_startable
from archond.system.log_output import drain_standard_output
from archond.system.owners import is_dead
from supervisors.supervisor import Supervisor
from supervisors.tree import ADMISSION

UPLOAD_SECONDS = 30
"""How long a restart puts itself off for slow deliveries, while it goes on serving."""
DELIVERY_SECONDS = 5
"""For the deliveries that are under way at a restart. Others wait meanwhile, and GitHub gives up
on one after ten."""
REQUEST_SECONDS = 1
"""The same for the console and the control socket, where an event stream never ends."""
_COUNT_SECONDS = 0.5
_LOOK_SECONDS = 0.1
_ONLY_GROUP_OTHERS = ("loop_group", "include", "workflow")


class _Successor(NamedTuple):
    argv: list[str]
    environment: dict[str, str]


class Lifetime:
    def __init__(self, runtime: Live, supervisor: Supervisor, lock: int) -> None:
        self.runtime = runtime
        self.supervisor = supervisor
        self._lock = lock
        self._stop: StopDaemon | None = None
        self._successor: _Successor | None = None
        self._is_asked = trio.Event()
        self._patience = trio.CancelScope()
        """Around all that a plain stop does not wait for."""

    @property
    def is_stopping(self) -> bool:
        return self._stop is not None

    async def heed(self, signals: AsyncIterator[int]) -> None:
        async for _ in signals:
            self._begin_stop(StopDaemon())

    async def stop(self, request: StopDaemon) -> Departure:
        steps = await self._count_steps()
        if request.steps != "leave" and self._successor:
            raise Conflict("The daemon is restarting", hint="try again in a moment")
        self._begin_stop(request)
        return Departure(steps)

    async def restart(self, request: RestartDaemon) -> Departure:
        self._require_not_stopping()
        variables = {"ARCHON_HOME": str(self.runtime.home.path), **request.variables}
        argv = request.command or [*program.installed_command(), *sys.argv[1:]]
        environment = changed_environment(variables)
        await trio.to_thread.run_sync(require_startable, argv, environment, abandon_on_cancel=True)
        steps = await self._count_steps()
        self._require_not_stopping()
        self._successor = _Successor(argv, environment | systemd.take_variables())
        self._is_asked.set()
        return Departure(steps)

    async def run_to_end(self) -> int:
        """Wait to be asked, and then end. Gives the status to exit with, unless it is a restart."""
        await self._is_asked.wait()
        sockets: dict[str, handover.Sockets] = {}
        with self._patience:
            if self._stop:
                log.info("daemon_stopping", steps=self._stop.steps)
                await self._until_no_run_executes()
            else:
                log.info("daemon_restarting")
                systemd.report_restarting()
                await self._take_sockets(sockets)
        if self._stop:
            systemd.report_stopping()

        self.runtime.keeper.let_go()
        self.runtime.stopping.set()  # Only now, or runs would pause at the end of their step.
        steps = await self._count_steps()
        await self.supervisor.root.stop()
        await self.runtime.journal.release()
        if self._successor and not self._stop:
            log.info("daemon_replaced", by=self._successor.argv[0], steps_going_on=steps)
            self._become(self._successor, sockets)

        log.info("daemon_stopped", steps_going_on=steps)
        status = self._stop.exit_status if self._stop else 0
        if self.supervisor.left_behind:
            drain_standard_output()
            os._exit(status or 1)  # trio would wait for them.
        return status

    def _begin_stop(self, request: StopDaemon) -> None:
        status = request.exit_status or (self._stop.exit_status if self._stop else 0)
        self._stop = StopDaemon(request.steps, status)
        if request.steps == "leave":
            self._patience.cancel()
        else:
            self.runtime.stopping.set()
        self._is_asked.set()

    def _require_not_stopping(self) -> None:
        if self._stop:
            raise Conflict("The daemon is stopping", hint="`archon stop` ends its wait for steps")

    async def _until_no_run_executes(self) -> None:
        """The listeners and the triggers stay, so signals are recorded for the next start."""
        await trio.lowlevel.checkpoint()
        for path in ADMISSION:
            await self.supervisor.root.find(path).stop()
        while True:
            with suppress(Unavailable):
                if not await self.runtime.read(self._is_at_work):
                    return
            await trio.sleep(_LOOK_SECONDS)

    async def _take_sockets(self, sockets: dict[str, handover.Sockets]) -> None:
        listeners = self.runtime.listeners
        if webhooks := listeners.get("webhooks"):
            with trio.move_on_after(UPLOAD_SECONDS):
                await webhooks.until_none_is_older_than(0.5)

        async def take(name: str) -> None:
            within = DELIVERY_SECONDS if name == "webhooks" else REQUEST_SECONDS
            if listener := listeners.get(name):
                sockets[name] = await listener.hand_over(within)

        async with trio.open_nursery() as nursery:
            for name in listeners:
                nursery.start_soon(take, name)

    def _become(self, successor: _Successor, sockets: dict[str, handover.Sockets]) -> None:
        kept = handover.Handover(self._lock, sockets, [c.pid for c in psutil.Process().children()])
        become = partial(handover.become, environment=successor.environment, handover=kept)
        systemd.report_restarting()
        drain_standard_output()
        try:
            become(successor.argv)
        except OSError as error:  # It went away after its check.
            log.error("restart_failed", error=str(error), hint="this version starts again")
            drain_standard_output()
            become([*program.command(), *sys.argv[1:]])

    def _is_at_work(self, tx: Transaction) -> bool:
        runtime = self.runtime
        return bool(
            self._executing(tx)
            or any(each.owner == runtime.owner for each in finally_commands.claimed(tx))
            or is_any_startable(tx, runtime.home, runtime.host)
        )

    def _executing(self, tx: Transaction) -> list[Run]:
        """This daemon's runs, and those of an earlier one that it has yet to adopt."""
        home, own = self.runtime.home, self.runtime.owner
        return [
            run
            for run in listing.owned(tx, home.id)
            if run.status == "running"
            and run.owner
            and (run.owner == own or is_dead(home, run.owner))
        ]

    async def _count_steps(self) -> int | None:
        """A journal in trouble must not keep the daemon from stopping."""

        def count(tx: Transaction) -> int:
            return sum(
                step.state == "running" and step.kind not in _ONLY_GROUP_OTHERS
                for run in self._executing(tx)
                for step in runs.steps(tx, run.id)
            )

        with trio.move_on_after(_COUNT_SECONDS), suppress(Unavailable):
            return await self.runtime.read(count)
        return None
