"""The threads that do blocking work, and how one that hangs is told from one that is busy.

A thread *hangs* when it has stood in one call for longer than its asker's patience. That is judged
from the instruction that it is at, and not from how long its job has taken, so neither a long job
nor a loaded machine counts.

Each thread says what it waits on: the file that it is reading, or else its job's `Reach`. While one
hangs on something, a job that comes to the same thing fails at once. So hung threads number no
more than the places and files that are configured, however often they are asked for.

Jobs for one place share a thread. It takes all that are waiting, much as the journal's writer does,
and looks at each file once for them all. So no job sees a file as it was before the job was asked.
"""

import contextvars
import sys
import threading
import time
from collections.abc import Callable, Hashable, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from types import FrameType
from typing import Any, Generic, NamedTuple, TypeVar

from archond.errors import Hung, Overloaded

T = TypeVar("T")

PATIENCE_SECONDS = 10
"""Enough for a disk to spin up, or for a share to be mounted on demand."""
BRIEF_SECONDS = 2
"""For a person or a sender who is waiting for an answer."""
MAX_THREADS = 1000
_TRY_AFRESH_SECONDS = 60


class Reach(NamedTuple):
    """Where a job reads. Jobs with equal places must need the same files."""

    path: str | Path
    """The file or folder to name if the job hangs."""
    detail: Hashable = None


class Job(Generic[T]):
    def __init__(
        self, work: Callable[[], T], place: Reach | None = None, patience: float = PATIENCE_SECONDS
    ) -> None:
        """With no place, it is given up only if it hangs within `reading`."""
        self.place, self.patience = place, patience
        self.on_done: Callable[[], object] = lambda: None
        """Called in the job's thread."""
        self._work: Callable[[], T] | None = work
        self._context = contextvars.copy_context()
        self._outcome: list[tuple[T] | BaseException] = []
        """The first counts: a thread may still finish a job that was given up."""
        self._worker: _Worker | None = None

    def _queue(self) -> "_Worker | None":
        """Gives the worker if it is a new one, which has no thread yet."""
        place = self.place
        worker = _serving.get(place) if place else None
        if place and _hangs(place, self.patience):
            self.give_up(no_answer(place.path))
        # One that hangs on a file is passed over, as that file may have been replaced.
        elif worker and not (worker in _slow and worker.still_for() >= self.patience):
            self._worker = worker
            worker.queue.append(self)
        elif len(_slow) >= MAX_THREADS:
            hint = "check the disks and mounts"
            self.give_up(Overloaded(f"{MAX_THREADS} threads are waiting for files", hint=hint))
        else:
            self._worker = _Worker(self)
            return self._worker
        return None

    @property
    def is_done(self) -> bool:
        return bool(self._outcome)

    def result(self) -> T:
        if isinstance(outcome := self._outcome[0], BaseException):
            raise outcome
        return outcome[0]

    def check(self) -> bool:
        """Give the job up if it hangs, and say whether its thread stands still. Call it often."""
        if self.is_done or (worker := self._worker) is None:
            return False
        with _lock:
            if not worker.is_retired:
                _slow.add(worker)
        still_for, waits_on = worker.still_for(), worker.waits_on
        if waits_on and still_for >= self.patience:
            self.give_up(no_answer(waits_on.path))
        return still_for > 0

    def give_up(self, error: BaseException) -> None:
        """Work that has not begun never will."""
        self._outcome.append(error)
        self._work = None

    def _run(self) -> None:
        work, self._work = self._work, None
        try:
            if work:
                self._outcome.append((self._context.run(work),))
        except BaseException as error:
            self._outcome.append(error)


class WatchedThread:
    def __init__(self) -> None:
        self._thread = 0
        self._position: tuple[FrameType, int] | None = None
        self._moved_at = 0.0

    def watch_this_one(self) -> None:
        self._thread = threading.get_ident()

    def still_for(self) -> float:
        """For how many seconds it has been found at the same instruction of the same call."""
        frame, now = sys._current_frames().get(self._thread), time.monotonic()
        # To wait for another thread's import is not to hang.
        is_importing = frame and frame.f_code.co_filename.startswith("<frozen importlib")
        position = (frame, frame.f_lasti) if frame and not is_importing else None
        if position is None or position != self._position:
            self._position, self._moved_at = position, now
        return now - self._moved_at


class _Worker(WatchedThread):
    def __init__(self, first: Job[Any]) -> None:
        super().__init__()
        self.queue = [first]
        self.place = self.waits_on = first.place
        self.patience = first.patience
        self.seen: dict[Hashable, Any] = {}
        self.is_retired = False
        if self.place:
            _serving[self.place] = self

    def serve(self) -> None:
        self.watch_this_one()
        _local.worker = self
        batch = self._take()
        while batch:
            self.seen = {}
            for job in batch:
                self.patience = job.patience
                job._run()
            done, batch = batch, self._take()
            for job in done:
                job.on_done()
        _local.worker = None

    def _take(self) -> list[Job[Any]]:
        with _lock:
            batch, self.queue = self.queue, []
            if not batch:
                self.retire()
        return batch

    def retire(self) -> None:
        with _lock:
            self.is_retired = True
            self._position = None  # That frame leads back here, and the cycle would keep its data.
            _slow.discard(self)
            if self.place and _serving.get(self.place) is self:
                del _serving[self.place]


class _Local(threading.local):
    worker: _Worker | None = None


_local = _Local()
_lock = threading.RLock()
_serving: dict[Reach, _Worker] = {}
_slow: set[_Worker] = set()
"""Those whose jobs did not end at once, which as a rule is none."""


def start_jobs(jobs: Iterable[Job[Any]], spawn: Callable[[Callable[[], None]], object]) -> None:
    """Never waits. `spawn` runs a function in a thread that won't keep the process alive."""
    with _lock:
        workers = [worker for job in jobs if (worker := job._queue())]
    for worker in workers:
        try:
            spawn(worker.serve)
        except RuntimeError as error:
            worker.retire()
            for job in worker.queue:
                job.give_up(Overloaded(f"The system gives no more threads: {error}"))


@contextmanager
def reading(path: str | Path, version: Hashable = None) -> Iterator[None]:
    """Say which file this thread is about to wait for. Raises Hung if another hangs on it.

    Give `version` once it is known, so that a file which takes a hung one's place is read.
    """
    if (worker := _local.worker) is None:
        yield
        return
    file = Reach(path, ("file", version))
    if _hangs(file, worker.patience):
        raise no_answer(path)
    before, worker.waits_on = worker.waits_on, file
    try:
        yield
    finally:
        worker.waits_on = before


def once_for_this_look(key: Hashable, look: Callable[[], T]) -> T:
    """For what holds for all the jobs that a place's thread took at once. Nobody may change it."""
    worker = _local.worker
    if not (worker and worker.place):
        return look()
    if key not in worker.seen:
        worker.seen[key] = look()
    found: T = worker.seen[key]
    return found


def _hangs(thing: Reach, patience: float) -> bool:
    """A thread can hang for good on a mount that has since been replaced.

    So one more is let through whenever the hang has come to last twice as long as at the last try.
    """
    if not _slow:
        return False
    waits = [each.still_for() for each in list(_slow) if each.waits_on == thing]
    longest = max(waits, default=0)
    return longest >= patience and min(waits) < max(_TRY_AFRESH_SECONDS, longest / 2)


def no_answer(path: str | Path) -> Hung:
    return Hung(f"{path} does not answer", hint="check its disk or mount")
