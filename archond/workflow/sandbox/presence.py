"""Letting other turns see whether a turn's warden is still there. The warden starts with this."""

import fcntl
import os

_FILE = "warden"


def announce(folder: str) -> None:
    """For the rest of this process's life. The file is never seen before it is locked."""
    staged = f"{folder}/{_FILE}.new"
    fcntl.flock(os.open(staged, os.O_WRONLY | os.O_CREAT, 0o600), fcntl.LOCK_EX)
    os.rename(staged, f"{folder}/{_FILE}")  # noqa: PTH104 (pathlib would slow the warden's start)


def has_left(folder: "os.PathLike[str]") -> bool:
    """Not one that has yet to come."""
    try:
        with open(f"{folder}/{_FILE}", "rb") as file:  # noqa: PTH123
            fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
    except (FileNotFoundError, BlockingIOError):
        return False
    return True
