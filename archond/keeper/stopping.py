"""Ending a run's processes, with or without the keeper that started them. All of it blocks.

A process belongs to a run if it has the run's mark, shares a session with one that does, or
descends from one of those.

Signalling them one by one would let a shell see its child die, and run its next command: think of
`backup; rm -rf old`. So all are frozen first, parents before children, until a look finds no new
one. Only then does each get its signal, which it meets as the first thing when it is let go on.
"""

import os
import signal
import time
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable
from contextlib import suppress
from typing import NamedTuple

import psutil
from psutil import Process

from archond.system.marks import Mark
from archond.system.platform import hangup_disposition

GRACE_SECONDS = 3.0
"""From SIGTERM to SIGKILL."""

_SETTLE_SECONDS = 2
"""The most that a process may take from its fork to having become the program that it is to be."""


class StopResult(NamedTuple):
    names: list[str]
    untouchable: list[str]
    """Those of another account, as under `sudo`."""


class _Living(NamedTuple):
    process: Process
    session: int
    parent: int


def stop(mark: Mark, leader: int | None = None) -> StopResult:
    """End the processes with a mark, and their kin.

    `leader` is a child that the caller has not reaped, so its session can't be a stranger's.
    """
    return _end(lambda known: _family(mark, known, leader))


def stop_background(mark: Mark, used_nohup: dict[int, bool]) -> StopResult:
    """End what steps left in their sessions, but for what `nohup` started.

    `used_nohup` says of each session whether its script has that word. A program may replace the
    ignoring of SIGHUP with a handler, which alone would not tell it from one started without.
    """

    def members() -> list[_Living]:
        return [each for each in _living() if each.session in used_nohup and mark.is_on(each[0])]

    def is_spared(each: _Living) -> bool:
        hangup = hangup_disposition(each.process.pid)
        return hangup == "ignored" or (hangup == "handled" and used_nohup[each.session])

    def doomed(known: Collection[Process]) -> list[Process]:
        found = members()
        spared = _below([each.process for each in found if is_spared(each)], found)
        return _below([each.process for each in found if each.process not in spared], found, spared)

    # `nohup server &` as a last line returns before nohup, or setsid, has done its part.
    deadline = time.monotonic() + _SETTLE_SECONDS
    while time.monotonic() < deadline and any(map(_is_starting, doomed(()))):
        time.sleep(0.02)
    return _end(doomed)


def _end(find: Callable[[Collection[Process]], list[Process]]) -> StopResult:
    # Remembered, because a child that has left its session loses its ancestry when they die.
    names: dict[Process, str] = {}
    untouchable: set[Process] = set()

    def alive() -> list[Process]:
        return [process for process in find(names) if process not in untouchable]

    def send(processes: Iterable[Process], number: signal.Signals) -> None:
        for process in processes:
            try:
                names.setdefault(process, f"{process.name()} (pid {process.pid})")
                process.send_signal(number)
            except psutil.NoSuchProcess:
                pass
            except psutil.AccessDenied:
                untouchable.add(process)

    def signal_all(number: signal.Signals) -> bool:
        frozen: dict[Process, None] = {}
        while new := [process for process in alive() if process not in frozen]:
            send(new, signal.SIGSTOP)
            frozen |= dict.fromkeys(new)
        send(frozen, number)
        send(frozen, signal.SIGCONT)
        return bool(frozen)

    if signal_all(signal.SIGTERM):
        # What starts from here on is a handler's cleaning up, and has the rest of the grace.
        patience, pause = time.monotonic() + GRACE_SECONDS, 0.001
        while alive() if time.monotonic() < patience else signal_all(signal.SIGKILL):
            time.sleep(pause)
            pause = min(pause * 2, 0.1)
    return StopResult(
        [name for process, name in names.items() if process not in untouchable],
        [name for process, name in names.items() if process in untouchable],
    )


def _family(mark: Mark, known: Collection[Process], leader: int | None) -> list[Process]:
    living = _living()
    family = {
        each.process
        for each in living
        if each.session == leader or each.process in known or mark.is_on(each.process)
    }
    while True:
        # A step may cancel its own run, and then the caller is itself in one of its sessions.
        sessions = {each.session for each in living if each.process in family} - {os.getsid(0)}
        kin = _below([*family, *(e.process for e in living if e.session in sessions)], living)
        if len(kin) == len(family):
            return kin
        family = set(kin)


def _below(
    roots: Collection[Process], living: list[_Living], without: Collection[Process] = ()
) -> list[Process]:
    """The roots and their descendants, each parent before its children."""
    children = defaultdict(list)
    for each in living:
        if each.process not in without:
            children[each.parent].append(each.process)
    found, waiting = set(roots), list(roots)
    while waiting:
        new = set(children[waiting.pop().pid]) - found
        found |= new
        waiting += new
    pids = {process.pid for process in found}
    ordered = [each.process for each in living if each.process in found and each.parent not in pids]
    for process in ordered:
        ordered += children[process.pid]
    return ordered


def _is_starting(process: Process) -> bool:
    """Whether it is new, and has not yet come to wait for anything of its own."""
    with suppress(psutil.Error):
        is_busy = process.status() in (psutil.STATUS_RUNNING, psutil.STATUS_DISK_SLEEP)
        return is_busy and process.name() in ("bash", "sh", "env", "nohup", "setsid")
    return False


def _living() -> list[_Living]:
    """Every other process that has not exited."""
    living = []
    for pid in psutil.pids():
        with suppress(psutil.Error, OSError):
            # Session 0 is the kernel's own threads.
            if (session := os.getsid(pid)) and pid != os.getpid():
                process = Process(pid)
                with process.oneshot():
                    if process.status() != psutil.STATUS_ZOMBIE:
                        living.append(_Living(process, session, process.ppid()))
    return living
