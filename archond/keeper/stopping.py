"""Finding and ending a run's processes, with or without the owner that started them.

Each step leads a session of its own and carries `<run id>/<number>` in its environment. A process
belongs to the run if it carries the marker, shares a session with one that does, or descends from
one of those. No pid is ever stored, so a stranger that inherits a number is never signalled.
"""

import os
import signal
import time
from collections import defaultdict
from collections.abc import Collection, Iterator
from contextlib import suppress
from typing import TYPE_CHECKING

from archond.config.environment import RUN_MARKER
from archond.log import log

if TYPE_CHECKING:
    from psutil import Process

GRACE_SECONDS = 3.0
"""From SIGTERM to SIGKILL."""


def stop_processes(run_id: str) -> int:
    """End all of a run's processes, and count them. Blocks until they are gone."""
    return stop(marker=f"{run_id}/")


def stop(
    *, marker: str | None = None, known: Collection["Process"] = (), leader: int | None = None
) -> int:
    """End the `known` processes and those whose marker starts with `marker`, with their kin.

    `leader` is a child that the caller has not reaped, so its session can't be a stranger's.
    """
    import psutil

    seen, signalled, untouchable = set(known), set[psutil.Process](), set[psutil.Process]()
    patience, pause = time.monotonic() + GRACE_SECONDS, 0.001
    while alive := _family(marker, seen, leader) - untouchable:
        # Remembered, because a child that has left its session loses its ancestry when they die.
        seen |= alive
        polite = time.monotonic() < patience
        for process in alive - signalled if polite else alive:
            try:
                process.send_signal(signal.SIGTERM if polite else signal.SIGKILL)
                process.send_signal(signal.SIGCONT)
            except psutil.NoSuchProcess:
                pass
            except psutil.AccessDenied:
                log.warning("process_not_ours_to_stop", pid=process.pid)
                untouchable.add(process)
        signalled |= alive
        time.sleep(pause)
        pause = min(pause * 2, 0.1)
    return len(signalled - untouchable)


def session_members(session: int) -> list["Process"]:
    return [process for process, its_session, _ in _living() if its_session == session]


def _family(marker: str | None, known: Collection["Process"], leader: int | None) -> set["Process"]:
    members, children = defaultdict(list), defaultdict(list)
    sessions, waiting = {}, []
    for process, session, parent in _living():
        sessions[process] = session
        members[session].append(process)
        children[parent].append(process)
        if (
            session == leader
            or process in known
            or (marker and _marker_of(process).startswith(marker))
        ):
            waiting.append(process)
    # A step may cancel its own run, and then the caller is itself one of the family.
    members.pop(os.getsid(0), None)
    family: set[Process] = set()
    while waiting:
        family.add(process := waiting.pop())
        waiting += members.pop(sessions[process], []) + children.pop(process.pid, [])
    return family


def _living() -> Iterator[tuple["Process", int, int]]:
    """Every other process that has not exited, with its session and its parent."""
    import psutil

    for pid in psutil.pids():
        with suppress(psutil.Error, OSError):
            session = os.getsid(pid)
            # Session 0 is the kernel's own threads.
            if session == 0 or pid == os.getpid():
                continue
            process = psutil.Process(pid)
            with process.oneshot():
                if process.status() != psutil.STATUS_ZOMBIE:
                    yield process, session, process.ppid()


def _marker_of(process: "Process") -> str:
    import psutil

    with suppress(psutil.Error, OSError):
        return process.environ().get(RUN_MARKER, "")
    return ""
