"""The actor of a poll trigger that looks at a command or a URL."""

import time
from functools import partial

import trio

from actors.runtime.wall_clock import WallClock
from archond import clock
from archond.config.environment import operator_environment
from archond.config.secrets import secrets_of
from archond.errors import ArchonError, Invalid
from archond.journal import triggers
from archond.journal.transaction import Transaction
from archond.keeper.processes import Processes
from archond.keeper.stopping import stop_processes
from archond.model.duration import duration
from archond.model.plan import Plan
from archond.model.signal import Signal
from archond.model.trigger import Poll
from archond.operations.base import Runtime
from archond.operations.triggers.firing import Armed, record
from archond.sources.poll import MAX_RESULT_BYTES, Look, Poller

ITEMS_AT_ONCE = 100


class PollActor:
    def __init__(self, runtime: Runtime, wall: WallClock, armed: Armed, poll: Poll) -> None:
        self._runtime = runtime
        self._wall = wall
        self._armed = armed
        self._poll = poll
        self._poller = Poller(armed.source, poll, armed.binding)
        self._marker = f"poll:{runtime.home.id}:{poll.name}"

    async def run(self) -> None:
        if self._poll.command:  # A daemon that was killed may have left one hanging.
            await self._runtime.offload(lambda: stop_processes(self._marker))
        while True:
            progress = await self._runtime.commit(self._armed.progress)
            due = clock.seconds(progress.due_at) if progress.due_at else 0
            # A longer wait than its own was reckoned under other settings, or by another clock.
            while 0 < due - time.time() <= self._poll.pause_after(progress.failures):
                await self._wall.sleep_until(due)
            try:
                problem = await self._look(progress.seen)
            except ArchonError as error:
                problem = str(error)
            await self._runtime.commit(partial(self._conclude, problem))

    async def _look(self, seen: str | None) -> str | None:
        """Fire for whatever is new. Gives what was wrong with an item, if anything was."""
        result = await (self._fetch() if self._poll.url else self._run_command())
        if len(result) > MAX_RESULT_BYTES:
            raise Invalid(f"The result is larger than {MAX_RESULT_BYTES // 2**20} MiB")
        baseline = seen is None and self._poll.first_look == "baseline"
        look = await self._runtime.offload(lambda: self._poller.read(result, baseline=baseline))
        if look.seen != seen:
            for first in range(0, len(look.signals) or 1, ITEMS_AT_ONCE):
                await self._runtime.commit(partial(self._record, look, first))
        return look.problem

    def _record(self, look: Look, first: int, tx: Transaction) -> None:
        for signal in look.signals[first : first + ITEMS_AT_ONCE]:
            if not _is_known(tx, signal):
                record(tx, self._armed, signal)
        if first + ITEMS_AT_ONCE >= len(look.signals):
            triggers.see(tx, self._armed.source, look.seen)

    def _conclude(self, problem: str | None, tx: Transaction) -> None:
        source = self._armed.source
        triggers.note_attempt(tx, source, problem)
        pause = self._poll.pause_after(triggers.get(tx, source).failures)
        triggers.move(tx, source, clock.seconds(tx.now) + pause)

    async def _run_command(self) -> bytes:
        binding, output = self._armed.binding, bytearray()
        cwd = binding.launch.cwd
        plan = Plan(self._poll.name, "", cwd, cwd, cwd, "", environment=binding.launch.environment)
        env = await self._runtime.offload(
            lambda: operator_environment(self._runtime.home, plan, binding.run_as_user_id)
        )

        def keep(chunk: bytes) -> None:
            output.extend(chunk)
            if len(output) > MAX_RESULT_BYTES:
                flooded.cancel()

        with trio.CancelScope() as flooded:
            async with Processes(self._marker) as processes:
                ended = await processes.run(
                    ["bash", "-c", self._poll.command or ""],
                    cwd=cwd,
                    env=env,
                    timeout=duration(self._poll.timeout),
                    on_stdout=keep,
                    keep=0,
                )
            if not ended.ok and not flooded.cancel_called:
                raise Invalid(f"The command {ended.reason}")
        return bytes(output)

    async def _fetch(self) -> bytes:
        from archond.notices import http

        poll, headers = self._poll, {}
        if poll.credential:
            default_prefix = "" if poll.header else "Bearer "
            prefix = default_prefix if poll.prefix is None else poll.prefix
            secret = secrets_of(self._runtime.home, poll.credential)[0]
            headers[poll.header or "Authorization"] = prefix + secret
        async with await self._runtime.offload(http.open_client) as client:
            reply = await http.request(
                client,
                "the server",
                poll.url or "",
                method="GET",
                seconds=duration(poll.timeout),
                headers=headers,
            )
        if not reply.ok:
            moved = "redirects are not followed, so give the address that it leads to"
            raise Invalid(
                f"The server answered {reply.status}", hint=moved if reply.status < 400 else None
            )
        return reply.body


def _is_known(tx: Transaction, signal: Signal) -> bool:
    """A list shows its old items again at every look, and those are no duplicates to count."""
    return bool(tx.rows("receipts.delivery", source=signal.source, delivery_id=signal.delivery_id))
