"""Locks on files, which the kernel lets go of when their holder dies, however that happens."""

import fcntl
import os
from pathlib import Path


def try_lock(path: Path, flags: int = 0) -> int | None:
    """A descriptor that holds the file's lock until it is closed, or None if another does."""
    descriptor = os.open(path, os.O_RDWR | os.O_CREAT | flags, 0o600)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        os.close(descriptor)
        return None
    return descriptor


def is_locked(path: Path) -> bool:
    try:
        with path.open("rb") as lock:
            fcntl.flock(lock, fcntl.LOCK_SH | fcntl.LOCK_NB)
    except BlockingIOError:
        return True
    except FileNotFoundError:
        pass
    return False
