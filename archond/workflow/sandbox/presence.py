"""Whether a turn's warden is still there, and its owner. The warden starts with this."""

import fcntl
import os

_FILE, _UNATTENDED = "warden", "unattended"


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


def leave_unattended(folder: "os.PathLike[str]") -> None:
    """Its owner lets the turn go on, so nobody may clear up when it ends."""
    os.close(os.open(f"{folder}/{_UNATTENDED}", os.O_WRONLY | os.O_CREAT, 0o600))


def was_left_unattended(folder: str) -> bool:
    return os.access(f"{folder}/{_UNATTENDED}", os.F_OK)
