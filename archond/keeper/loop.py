"""The keeper's event loop: descriptors, deadlines, and threads for the calls that may hang.

trio would double the keeper's size. A command that has trio anyway drives this loop from there, by
waiting for `fileno` and calling `turn`.
"""

import math
import os
import selectors
import threading
import time
from collections.abc import Callable
from functools import partial
from queue import SimpleQueue
from typing import Any, TypeVar

T = TypeVar("T")

Callback = Callable[[], None]


class EventLoop:
    def __init__(self) -> None:
        self._selector = selectors.DefaultSelector()
        self._deadlines: dict[Callback, float] = {}
        self._jobs: SimpleQueue[Callback | None] = SimpleQueue()
        self._threads = self._busy_threads = 0
        self._done: SimpleQueue[Callback] = SimpleQueue()
        self._woken, self._wake = os.pipe()
        self.watch(self._woken, self._take_done)

    def fileno(self) -> int:
        """Readable when `turn` has something to do."""
        return self._selector.fileno()  # type: ignore[attr-defined, no-any-return, unused-ignore]

    def watch(self, descriptor: int, ready: Callback, *, for_writing: bool = False) -> None:
        """Call `ready` whenever the descriptor can be read or, if asked, written."""
        events = selectors.EVENT_READ | (selectors.EVENT_WRITE if for_writing else 0)
        self._selector.register(descriptor, events, ready)

    def unwatch(self, descriptor: int) -> None:
        self._selector.unregister(descriptor)

    def call_at(self, deadline: float, due: Callback) -> None:
        """Set or move the time of a call, on the monotonic clock. Infinity takes it back."""
        if deadline == math.inf:
            self._deadlines.pop(due, None)
        else:
            self._deadlines[due] = deadline

    def seconds_free(self) -> float:
        return max(0, min(self._deadlines.values(), default=math.inf) - time.monotonic())

    def turn(self, wait: float = 0) -> None:
        """Descriptors go before deadlines, so what has ended in time never counts as late."""
        began, watched = time.monotonic(), self._selector.get_map()
        for key, _ in self._selector.select(min(wait, 86_400)):
            if watched.get(key.fd) is key:  # Or an earlier callback has closed it.
                key.data()
        for due, deadline in list(self._deadlines.items()):
            if deadline <= began and self._deadlines.get(due) == deadline:
                del self._deadlines[due]
                due()

    def in_thread(
        self, work: Callable[[], T], then: Callable[[T | Exception], None], *, patience: float = 0
    ) -> bool:
        """Call `then`, on the loop, with what `work` gives or raises.

        True if that has happened already, since `work` took less than `patience`. The threads
        never end, because bubblewrap dies with the very thread that spawned it.
        """
        result: SimpleQueue[T | Exception] = SimpleQueue()
        # Whoever takes this first, the job as it ends or the loop as it gives up, leaves the
        # call of `then` to the other.
        first, ended = threading.Lock(), threading.Lock()
        ended.acquire()

        def job() -> None:
            try:
                result.put(work())
            except Exception as error:
                result.put(error)
            if first.acquire(blocking=False):
                ended.release()
            else:
                self._done.put(conclude)
                os.write(self._wake, b".")

        def conclude() -> None:
            self._busy_threads -= 1
            then(result.get())

        self._busy_threads += 1
        if self._busy_threads > self._threads:
            self._threads += 1
            threading.Thread(target=partial(_work_off, self._jobs), daemon=True).start()
        self._jobs.put(job)
        if not ended.acquire(timeout=patience) and first.acquire(blocking=False):
            return False
        conclude()
        return True

    def close(self) -> None:
        for _ in range(self._threads):
            self._jobs.put(None)
        self._selector.close()
        os.close(self._woken)
        if not self._busy_threads:  # Or one of them would write to whatever gets the number next.
            os.close(self._wake)

    def _take_done(self) -> None:
        for _ in os.read(self._woken, 1024):
            self._done.get()()


def _work_off(jobs: "SimpleQueue[Callable[[], Any] | None]") -> None:
    while job := jobs.get():
        job()
