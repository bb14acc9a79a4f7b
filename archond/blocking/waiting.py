"""Waiting for work in a thread. Under trio these suspend; in a command with no loop they block."""

import math
import threading
import time
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, TypeVar

from archond.blocking.at_hand import is_at_hand
from archond.blocking.jobs import PATIENCE_SECONDS, Job, Reach, start_jobs
from archond.coroutines import may_suspend

T = TypeVar("T")

TICK_SECONDS = 0.2
"""How often a thread that has not finished is checked."""
_GRACE_SECONDS = 1
_STARTED_AT_ONCE = 32


async def look_at(place: Reach, read: Callable[[], T], patience: float = PATIENCE_SECONDS) -> T:
    """Read the operator's files, or raise Hung. `read` may be left running, and so only reads."""
    return await _finish(Job(read, place, patience))


async def look_at_file(path: Path, read: Callable[[], T], patience: float = PATIENCE_SECONDS) -> T:
    """As `look_at`, for work that needs just this file. One that is at hand needs no thread."""
    return read() if is_at_hand(path) else await look_at(Reach(path), read, patience)


async def look_at_each(jobs: Sequence[Job[Any]]) -> None:
    """Bring each to its result. Those that hang are waited for together, and not in turn."""
    for first in range(0, len(jobs), _STARTED_AT_ONCE):
        await settle(start(jobs[first : first + _STARTED_AT_ONCE]), within=TICK_SECONDS)
    await settle(jobs)


async def in_thread(work: Callable[[], T]) -> T:
    """For work that may rightly take any time. If cancelled, it is left running after a second."""
    return await _finish(Job(work))


def start(jobs: Sequence[Job[T]]) -> Sequence[Job[T]]:
    start_jobs(jobs, _spawn)
    return jobs


async def settle(jobs: Iterable[Job[Any]], within: float = math.inf) -> None:
    """Wait until each job is done or is found to hang, or until the time is up."""
    deadline = time.monotonic() + within
    waiting = list(jobs)
    while waiting := [job for job in waiting if not job.is_done]:
        if (left := deadline - time.monotonic()) <= 0:
            break
        if not await _wait_for(waiting[-1], min(left, TICK_SECONDS)):
            for job in waiting:
                job.check()


async def _finish(job: Job[T]) -> T:
    if not may_suspend():
        await settle(start([job]))
        return job.result()
    import trio

    # It keeps a burst from starting a thread for each. One that stands still gives up its turn.
    turns = trio.to_thread.current_default_thread_limiter()
    await trio.lowlevel.checkpoint_if_cancelled()
    try:
        turns.acquire_on_behalf_of_nowait(job)
    except trio.WouldBlock:
        await turns.acquire_on_behalf_of(job)
    try:
        try:
            start([job])
            while not await _wait_for(job, TICK_SECONDS) and not job.check():
                pass
        finally:
            turns.release_on_behalf_of(job)
        await settle([job])
    except trio.Cancelled as cancelled:
        if job.place is None:  # It may be changing something, and as a rule is about to end.
            with trio.CancelScope(shield=True):
                await settle([job], within=_GRACE_SECONDS)
        job.give_up(cancelled)
        raise
    return job.result()


async def _wait_for(job: Job[Any], seconds: float) -> bool:
    if not may_suspend():
        flag = threading.Event()
        job.on_done = flag.set
        return job.is_done or flag.wait(seconds)
    import trio

    done, token = trio.Event(), trio.lowlevel.current_trio_token()

    def wake() -> None:
        with suppress(trio.RunFinishedError):
            token.run_sync_soon(done.set)

    job.on_done = wake
    if job.is_done:
        await trio.lowlevel.cancel_shielded_checkpoint()
    else:
        with trio.move_on_after(seconds):
            await done.wait()
    return job.is_done


def _spawn(serve: Callable[[], None]) -> None:
    if may_suspend():
        import trio

        trio.lowlevel.start_thread_soon(serve, lambda outcome: outcome.unwrap())
    else:
        threading.Thread(target=serve, daemon=True).start()
