"""The keeper's event loop: descriptors, deadlines, and threads for the calls that may hang.

trio would double the keeper's size. A command that has trio anyway drives this loop from there, by
waiting for `fileno` and calling `turn`.
"""

import math
import os
import selectors
import sys
import threading
import time
from collections.abc import Callable
from functools import partial
from queue import SimpleQueue
from typing import TypeVar

T = TypeVar("T")

Callback = Callable[[], None]

_THREADS_AT_FIRST = 2
_STUCK_SECONDS = 0.1
"""When no job has ended for so long, each that waits gets a thread of its own."""


class EventLoop:
    def __init__(self, *, is_shared: bool) -> None:
        self.is_shared = is_shared
        """Whether it serves all of a home's runs, so that none may hold it up."""
        self._selector = selectors.DefaultSelector()
        self._deadlines: dict[Callback, float] = {}
        self._jobs: SimpleQueue[Callback | None] = SimpleQueue()
        self._threads = self._open_jobs = 0
        self._done: SimpleQueue[Callback] = SimpleQueue()
        self._woken, self._wake = os.pipe()
        self.watch(self._woken, self._take_done)

    @property
    def has_jobs(self) -> bool:
        return self._open_jobs > 0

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
                self._call(key.data)
        for due, deadline in list(self._deadlines.items()):
            if deadline <= began and self._deadlines.get(due) == deadline:
                del self._deadlines[due]
                self._call(due)

    def in_thread(self, work: Callable[[], T], then: Callable[[T | Exception], None]) -> None:
        """Call `then`, on the loop, with what `work` gives or raises.

        The threads never end, because bubblewrap dies with the very thread that spawned it.
        """

        def job() -> None:
            self._done.put(partial(then, _outcome(work)))
            os.write(self._wake, b".")

        self._open_jobs += 1
        self._jobs.put(job)
        self._add_threads(up_to=_THREADS_AT_FIRST)
        if self._open_jobs > self._threads and self._add_threads not in self._deadlines:
            self.call_at(time.monotonic() + _STUCK_SECONDS, self._add_threads)

    def aside(self, work: Callable[[], T], then: Callable[[T | Exception], None]) -> None:
        """For work that is quick as a rule. A command does it in line, which is quicker still."""
        if self.is_shared:
            self.in_thread(work, then)
        else:
            then(_outcome(work))

    def close(self) -> None:
        for _ in range(self._threads):
            self._jobs.put(None)
        self._selector.close()
        os.close(self._woken)
        if not self._open_jobs:  # Or one of them would write to whatever gets the number next.
            os.close(self._wake)

    def _call(self, callback: Callback) -> None:
        """An error must not end a shared loop, since every run's steps would be lost with it."""
        try:
            callback()
        except Exception as error:
            if not self.is_shared:
                raise
            report(error)

    def _add_threads(self, up_to: float = math.inf) -> None:
        while self._threads < min(self._open_jobs, up_to):
            try:
                threading.Thread(target=partial(_work_off, self._jobs), daemon=True).start()
            except RuntimeError:  # The account is at its limit of processes.
                self.call_at(time.monotonic() + _STUCK_SECONDS, self._add_threads)
                return
            self._threads += 1

    def _take_done(self) -> None:
        for _ in os.read(self._woken, 1024):
            self._open_jobs -= 1
            self._call(self._done.get())
        is_behind = self._open_jobs > self._threads
        self.call_at(
            time.monotonic() + _STUCK_SECONDS if is_behind else math.inf, self._add_threads
        )


def report(error: Exception) -> str:
    """Log an error that nobody foresaw, even on a full disk, and give the words for a client."""
    sys.excepthook(type(error), error, error.__traceback__)
    return f"The keeper failed with {error!r}"


def _outcome(work: Callable[[], T]) -> T | Exception:
    try:
        return work()
    except Exception as error:
        return error


def _work_off(jobs: "SimpleQueue[Callback | None]") -> None:
    while job := jobs.get():
        job()
