"""Marks by which a run's processes are found, even if they detach or clear their environment.

A mark is a number that a process inherits and has no reason to change. Its upper part stands for
the run, and its lower part for the attempt. No pid is stored, so a stranger that inherits a number
is never signalled.

On Linux the number is the soft limit RLIMIT_LOCKS, which the kernel has not enforced since 2.4 but
still passes on and shows. Elsewhere, or if the account has a hard limit there, it is the name of a
file that the step inherits open. The variable ARCHON_RUN_MARKER says the same, for a process whose
limits were set anew, as `su` does.
"""

import os
import resource
import sys
import threading
from binascii import crc32
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cache
from typing import TYPE_CHECKING, NamedTuple

if TYPE_CHECKING:
    from psutil import Process

RUN_MARKER = "ARCHON_RUN_MARKER"

_RLIMIT_LOCKS = 10
_NO_LIMIT = resource.RLIM_INFINITY
_ATTEMPT_BITS = 22
_FILE_PREFIX = "archon-mark-"
_TURN_SECONDS = 2

_turn = threading.Lock()


class Mark(NamedTuple):
    run_id: str
    attempt: str | None = None
    """Without one, it stands for all of the run's."""

    @property
    def text(self) -> str:
        return f"{self.run_id}/{self.attempt or ''}"

    @property
    def number(self) -> int:
        """Far above any limit that a person would set."""
        run = 1 << 40 | _bits(self.run_id, 40)
        return run << _ATTEMPT_BITS | _bits(self.attempt or "", _ATTEMPT_BITS)

    def is_on(self, process: "Process") -> bool:
        import psutil

        shift = 0 if self.attempt else _ATTEMPT_BITS
        with suppress(psutil.Error, OSError):
            if self.number >> shift in (number >> shift for number in _numbers_on(process)):
                return True
            return process.environ().get(RUN_MARKER, "").startswith(self.text)
        return False


@contextmanager
def marking(mark: Mark) -> Iterator[list[int]]:
    """What is spawned meanwhile has the mark, if it is also handed the descriptors given.

    A limit is the whole process's, so threads take turns. None waits long for one that hangs.
    """
    if uses_limit():
        _turn.acquire(timeout=_TURN_SECONDS)
        resource.setrlimit(_RLIMIT_LOCKS, (mark.number, _NO_LIMIT))
        try:
            yield []
        finally:
            if resource.getrlimit(_RLIMIT_LOCKS)[0] == mark.number:
                resource.setrlimit(_RLIMIT_LOCKS, (_NO_LIMIT, _NO_LIMIT))
                # Whoever set the limit last has the turn, also if it took it from one that hangs.
                with suppress(RuntimeError):
                    _turn.release()
    else:
        import tempfile

        # Its name stays with the open file on macOS, and only while it exists on Linux.
        path = f"{tempfile.gettempdir()}/{_FILE_PREFIX}{mark.number}"
        descriptor = os.open(path, os.O_RDONLY | os.O_CREAT | os.O_NOFOLLOW, 0o600)
        try:
            yield [descriptor]
        finally:
            os.close(descriptor)


def set_on(pid: int, mark: Mark | None) -> None:
    """Mark a process that exists, or free it of the run that it was started from."""
    if sys.platform == "linux" and uses_limit():
        with suppress(OSError):
            resource.prlimit(pid, _RLIMIT_LOCKS, (mark.number if mark else _NO_LIMIT, _NO_LIMIT))


@cache
def uses_limit() -> bool:
    return sys.platform == "linux" and resource.getrlimit(_RLIMIT_LOCKS)[1] == _NO_LIMIT


def _numbers_on(process: "Process") -> list[int]:
    if sys.platform == "linux" and uses_limit():
        return [resource.prlimit(process.pid, _RLIMIT_LOCKS)[0]]
    names = (file.path.rpartition(_FILE_PREFIX)[2] for file in process.open_files())
    return [int(name) for name in names if name.isdecimal()]


def _bits(text: str, count: int) -> int:
    """Ids are random, so a checksum spreads them well, and the keeper needs no OpenSSL."""
    data = text.encode()
    return (crc32(data[::-1]) << 32 | crc32(data)) & (1 << count) - 1
