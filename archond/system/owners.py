"""Telling whether a process is alive. Each owner holds a lock in its home for as long as it lives.

If the lock is free, the process is dead. Nothing else counts as proof: pids are reused, machine
ids are copied, and a process that has been silent for long may only be slow.
"""

import os
import signal
import time
from contextlib import suppress

import msgspec

from archond.config.home import Home
from archond.errors import Conflict, Unavailable
from archond.model.base import Record
from archond.system.locks import is_locked, try_lock

LOOK_AT_JOURNAL = signal.SIGURG
"""Tells an owner that one of its runs was cancelled. A process that does not listen ignores it."""


class Daemon(Record, frozen=True):
    pid: int
    host: str | None
    owner: str


def become_owner(home: Home) -> str:
    """Take a lock for the rest of this process's life, and give the owner id that names it."""
    owner = f"{os.getpid()}-{os.urandom(6).hex()}@{home.id}"
    try:
        forget_dead(home)
        while try_lock(home.owners / owner) is None:
            time.sleep(0.001)  # Someone is just checking whether it is held.
    except OSError as error:
        raise Unavailable(f"Can't write in {home.owners}: {error.strerror}") from error
    return owner


def pid_of(owner: str) -> int:
    return int(owner.partition("-")[0])


def is_dead(home: Home, owner: str) -> bool:
    """Whether an owner's lock is free. Always False for another home's, which we can't see."""
    return owner.endswith(f"@{home.id}") and not is_locked(home.owners / owner)


def living_owners(home: Home) -> list[str]:
    """Apart from this process."""
    others = (lock for lock in home.owners.glob("*") if not lock.name.startswith(f"{os.getpid()}-"))
    return [lock.name for lock in others if is_locked(lock)]


def forget_dead(home: Home) -> None:
    """Remove old locks. A new one is left alone: its owner may be about to take it."""
    for lock in home.owners.iterdir():
        with suppress(FileNotFoundError):
            if lock.stat().st_mtime < time.time() - 60 and is_dead(home, lock.name):
                lock.unlink()


def signal_owner(home: Home, owner: str, number: signal.Signals) -> None:
    """Signal the process with the owner's pid, if it really is the one that holds the lock."""
    import psutil

    lock = str((home.owners / owner).resolve())
    with suppress(psutil.Error):
        process = psutil.Process(pid_of(owner))
        if any(file.path == lock for file in process.open_files()):
            process.send_signal(number)


def become_daemon(home: Home, owner: str, host: str | None, *, held: int | None = None) -> int:
    """Give the descriptor of the daemon's lock. After a restart, it is `held` already."""
    if (lock := try_lock(home.daemon_lock) if held is None else held) is None:
        other = daemon_of(home)
        raise Conflict(
            f"A daemon{f' (pid {other.pid})' if other else ''} already serves {home.path}",
            hint="see `archon status`, or set another ARCHON_HOME",
        )
    describe_daemon(home, owner, host)
    return lock


def describe_daemon(home: Home, owner: str, host: str | None) -> None:
    with suppress(OSError):  # On a full disk, commands then act as their own host.
        home.daemon_lock.write_bytes(msgspec.json.encode(Daemon(os.getpid(), host, owner)))


def daemon_of(home: Home) -> Daemon | None:
    """The live daemon of this home, unless that is this process."""
    try:
        daemon = msgspec.json.decode(home.daemon_lock.read_bytes(), type=Daemon)
    except (OSError, msgspec.DecodeError):
        return None
    return None if daemon.pid == os.getpid() or is_dead(home, daemon.owner) else daemon
