"""The loop of a watch: look whenever something may have changed, and fire for what is finished."""

import math
from collections.abc import Callable, Iterable
from contextlib import closing, suppress
from functools import partial
from itertools import islice
from typing import NoReturn, TypeVar

import trio
from msgspec.structs import replace

from archond.blocking.jobs import PATIENCE_SECONDS, WatchedThread, no_answer
from archond.errors import Overloaded, Unavailable
from archond.journal import failures, timers, triggers
from archond.journal.transaction import Transaction
from archond.model.duration import duration
from archond.model.signal import Signal
from archond.racing import first_of
from archond.triggers.bound import BoundTrigger
from archond.triggers.runtime import LoopRuntime
from archond.triggers.watch import known_files
from archond.triggers.watch.memory import WatchMemory
from archond.triggers.watch.settings import WatchSettings
from archond.triggers.watch.survey import Survey
from archond.triggers.watch.tree import FileChange, TreeAway

T = TypeVar("T")

POLL_SECONDS = 2
SWEEP_SECONDS = 600
"""Events can't tell of everything: a parent of the path may be renamed."""
REST_FACTOR = 10
"""Between scans it rests this many times as long as one takes, so no tree keeps a core busy."""
FULL_LINE_SECONDS = 30
REQUESTS_AT_ONCE = 50
"""In one commit, so that deliveries get in between."""


class WatchLoop:
    def __init__(self, runtime: LoopRuntime, bound: BoundTrigger, watch: WatchSettings) -> None:
        self._runtime = runtime
        self._bound = bound
        self._watch = watch
        self._interval = duration(watch.poll_every) if watch.poll_every else POLL_SECONDS
        self._rested_at = self._sweep_at = -math.inf
        self._memory = WatchMemory()
        self._reported: object = None

    async def run(self) -> None:
        self._memory = (await self._runtime.commit(self._bound.progress)).recall(WatchMemory)
        while True:
            try:
                await self._watch_while_there()
            except TreeAway as away:
                await self._report_away(away)
                await trio.sleep(min(self._interval, POLL_SECONDS))

    async def _watch_while_there(self) -> None:
        runtime, bound, watch = self._runtime, self._bound, self._watch
        known = self._memory.mounts_of(watch.path)
        survey = await self._in_thread(lambda: Survey(watch, runtime.home.path, known))
        with closing(survey):
            if not watch.poll_every:
                await self._in_thread(survey.listen)
            is_known = (await runtime.commit(bound.progress)).seen is not None
            if is_known:
                await known_files.load(runtime, bound, survey.tree)
            await self._refresh(survey, everything=True)
            if not is_known:
                await known_files.save_baseline(runtime, bound, watch, survey)
            while True:
                await self._wait(survey, await self._look(survey))

    async def _look(self, survey: Survey) -> float:
        """Gives the time of the next look, if no event comes first."""
        look = await self._in_thread(partial(survey.look, trio.current_time()))
        memory = known_files.memory_of(self._watch, survey)
        if memory != self._memory:  # A disk must be known before any of its files is.
            await self._report(memory, look.note, look.problem)
        try:
            await self._fire(survey, look.finished)
        except Overloaded as full:
            await self._report(memory, look.note, f"{full.message}, so further files wait")
            await trio.sleep(FULL_LINE_SECONDS)
            return -math.inf
        await self._report(memory, look.note, look.problem)
        return look.next_look

    async def _fire(self, survey: Survey, changes: dict[str, FileChange]) -> None:
        """With `each`, a file's request and its new version are one commit: it fires just once."""
        left, size = iter(changes.items()), REQUESTS_AT_ONCE if self._watch.each else None
        while page := dict(islice(left, size)):
            signals = await self._in_thread(partial(self._signals, survey, page))
            await known_files.save_changes(self._runtime, self._bound, page, signals)
            survey.tree.forget(page)

    def _signals(self, survey: Survey, changes: dict[str, FileChange]) -> list[Signal]:
        def signal(event: object, paths: Iterable[str]) -> Signal:
            binding = self._bound.binding.needing(survey.mounts.holding(paths))
            return replace(self._bound, binding=binding).signal(event)

        if not self._watch.each:
            return [signal(survey.tree.describe(changes), changes)]
        events = {path: survey.tree.describe_one(path) for path in changes if changes[path].after}
        return [
            replace(signal(event, [path]), item=event["path"]) for path, event in events.items()
        ]

    async def _wait(self, survey: Survey, deadline: float) -> None:
        """List whatever may have changed, at the deadline at the latest."""
        with trio.move_on_at(min(deadline, self._sweep_at)):
            if survey.events is None:
                await trio.sleep_forever()
            else:
                await trio.sleep_until(self._rested_at)
                await trio.lowlevel.wait_readable(survey.events)
        is_sweep = survey.events is None or trio.current_time() >= self._sweep_at
        await self._refresh(survey, everything=is_sweep)

    async def _refresh(self, survey: Survey, *, everything: bool) -> None:
        began = trio.current_time()
        await self._in_thread(partial(survey.refresh, everything=everything))
        now, debounce = trio.current_time(), duration(self._watch.debounce)
        rest = REST_FACTOR * (now - began)
        self._rested_at = now + min(max(rest, debounce / 20), debounce / 2)
        if everything or survey.events is None:
            self._sweep_at = now + max(rest, SWEEP_SECONDS if survey.events else self._interval)

    async def _in_thread(self, work: Callable[[], T]) -> T:
        """A mount can hang anywhere in the tree. That is reported, and waited out."""
        thread = WatchedThread()

        def watched() -> T:
            thread.watch_this_one()
            return work()

        return await first_of(
            partial(self._runtime.in_own_thread, watched), partial(self._report_a_hang, thread)
        )

    async def _report_a_hang(self, thread: WatchedThread) -> NoReturn:
        while True:
            await trio.sleep(POLL_SECONDS)
            if thread.still_for() >= PATIENCE_SECONDS:
                break
        self._reported = None  # The commit may outlive this task.
        with suppress(Unavailable):
            await self._report_away(no_answer(f"Something in {self._watch.path}"))
        await trio.sleep_forever()

    async def _report_away(self, why: Exception) -> None:
        path = self._watch.path
        await self._report(
            WatchMemory.of(path, self._memory.mounts_of(path), [str(why)]), None, None
        )

    async def _report(self, memory: WatchMemory, note: str | None, problem: str | None) -> None:
        """Store what the status shows, if that has changed."""
        source = self._bound.source

        def store(tx: Transaction) -> None:
            triggers.remember(tx, source, memory)
            triggers.note(tx, source, note)
            triggers.note_attempt(tx, source, problem)
            triggers.announce(tx, source)
            if set(self._memory.lacks) - set(memory.lacks):
                timers.retry_all_from(tx, source)
                failures.resume_with_disk(tx, source)

        if (memory, note, problem) != self._reported:
            await self._runtime.commit(store)
            self._memory, self._reported = memory, (memory, note, problem)
