"""The loop of a watch: wait for a burst of changes to end, and then fire once."""

import math

import trio

from archond.journal import triggers
from archond.model.duration import duration
from archond.triggers.bound import BoundTrigger
from archond.triggers.runtime import LoopRuntime
from archond.triggers.watch import known_files
from archond.triggers.watch.file_events import FileEvents, NoEvents, open_events
from archond.triggers.watch.settings import WatchSettings
from archond.triggers.watch.tree import FileChange, Tree

POLL_SECONDS = 2
SWEEP_SECONDS = 600
"""Events can't tell of everything: a parent of the path may be renamed, or mounted over."""
REST_FACTOR = 10
"""Between scans it rests this many times as long as one takes, so no tree keeps a core busy."""


class WatchLoop:
    def __init__(self, runtime: LoopRuntime, bound: BoundTrigger, watch: WatchSettings) -> None:
        self._runtime = runtime
        self._bound = bound
        self._watch = watch
        self._events: FileEvents | None = None
        self._interval = duration(watch.poll_every) if watch.poll_every else POLL_SECONDS
        self._rested_at = self._sweep_at = -math.inf

    async def run(self) -> None:
        runtime, bound = self._runtime, self._bound
        is_known = (await runtime.commit(bound.progress)).seen is not None
        self._tree = await self._runtime.in_own_thread(lambda: Tree(self._watch, runtime.home.path))
        try:
            await self._listen()
            if is_known:
                await known_files.load(runtime, bound, self._tree)
            await self._refresh(everything=True)
            if not is_known:
                await known_files.save_baseline(runtime, bound, self._tree)
            await runtime.commit(lambda tx: triggers.note_attempt(tx, bound.source, None))
            while True:
                await self._wait_for_burst()
                await self._fire(self._tree.take_changes())
        finally:
            if self._events:
                self._events.close()

    async def _fire(self, changes: dict[str, FileChange]) -> None:
        if changes:
            signal = await self._runtime.in_own_thread(
                lambda: self._bound.signal(self._tree.describe(changes))
            )
            await known_files.save_changes(self._runtime, self._bound, changes, signal)

    async def _wait_for_burst(self) -> None:
        """Return when files have changed and are at rest again."""
        while not self._tree.changes:
            await self._notice(math.inf)
        first = last = trio.current_time()
        while (deadline := self._watch.fires_at(first, last)) > trio.current_time():
            if await self._notice(deadline):
                last = trio.current_time()

    async def _notice(self, deadline: float) -> bool:
        """List whatever may have changed, at the deadline at the latest. True if something has."""
        with trio.move_on_at(min(deadline, self._sweep_at)):
            if self._events is None:
                await trio.sleep_forever()
            else:
                await trio.sleep_until(self._rested_at)
                await trio.lowlevel.wait_readable(self._events)
        is_sweep = self._events is None or trio.current_time() >= self._sweep_at
        return await self._refresh(everything=is_sweep)

    async def _refresh(self, *, everything: bool) -> bool:
        began, events = trio.current_time(), self._events

        def refresh() -> bool:
            reported = events.take() if events else ()
            return self._tree.refresh(self._tree.folders() if everything else reported, events)

        try:
            changed = await self._runtime.in_own_thread(refresh)
        except NoEvents as reason:
            await self._fall_back(reason)
            await self._refresh(everything=True)
            return True
        now, debounce = trio.current_time(), duration(self._watch.debounce)
        rest = REST_FACTOR * (now - began)
        self._rested_at = now + min(max(rest, debounce / 20), debounce / 2)
        if everything:
            self._sweep_at = now + max(rest, SWEEP_SECONDS if events else self._interval)
        return changed

    async def _listen(self) -> None:
        try:
            if not self._watch.poll_every:
                self._events = await self._runtime.in_own_thread(lambda: open_events(self._tree))
            await self._runtime.commit(lambda tx: triggers.note(tx, self._bound.source, None))
        except NoEvents as reason:
            await self._fall_back(reason)

    async def _fall_back(self, reason: NoEvents) -> None:
        if self._events:
            self._events.close()
        self._events, note = None, f"Polling, because {reason}"
        await self._runtime.commit(lambda tx: triggers.note(tx, self._bound.source, note))
