"""The daemon's standard output, which can neither freeze it nor fill a disk."""

import io
import os
import select
import stat
import sys
import threading
import time
from contextlib import suppress
from pathlib import Path

from archond.log import log

MAX_QUEUED_CHARACTERS = 2**20
ROTATE_AT_BYTES = 10 * 2**20
OLD_FILES = 3
_REST_SECONDS = 0.02
"""Between two writes. Waking a thread for each line would slow a busy event loop."""


class QueuedOutput(io.TextIOBase):
    """A pipe, socket or terminal takes nothing while nobody reads, so a thread does the writing."""

    def __init__(self, descriptor: int) -> None:
        self._descriptor = descriptor
        self._changed = threading.Condition()
        self._queued: list[str] = []
        self._size = self._dropped = 0
        self._is_writing = False
        self._writer = threading.Thread(target=self._write_for_ever, name="log", daemon=True)
        self._writer.start()

    def fileno(self) -> int:
        return self._descriptor

    def isatty(self) -> bool:
        return os.isatty(self._descriptor)

    def write(self, text: str) -> int:
        with self._changed:
            # The writer's own line says how many were dropped, so it must never be one of them.
            if self._size < MAX_QUEUED_CHARACTERS or threading.current_thread() is self._writer:
                self._queued.append(text)
                self._size += len(text)
                self._changed.notify_all()
            else:
                self._dropped += text.count("\n")
        return len(text)

    def drain(self, within: float) -> None:
        with self._changed:
            self._changed.wait_for(lambda: not (self._queued or self._is_writing), within)

    def _write_for_ever(self) -> None:
        while True:
            with self._changed:
                self._is_writing = False
                self._changed.notify_all()
                self._changed.wait_for(lambda: self._queued)
                text, dropped = "".join(self._queued), self._dropped
                self._queued, self._size, self._dropped, self._is_writing = [], 0, 0, True
            with suppress(OSError):  # The reader has gone, so there is nobody to tell.
                self._send(text.encode(errors="backslashreplace"))
            if dropped:
                log.warning("log_lines_dropped", lines=dropped, hint="the log's reader fell behind")
            time.sleep(_REST_SECONDS)

    def _send(self, data: bytes) -> None:
        while data:
            select.select([], [self._descriptor], [])  # Others may have made it O_NONBLOCK.
            data = data[os.write(self._descriptor, data) :]


class RotatedOutput(io.TextIOBase):
    """The file that launchd opens as standard output and error, and never rotates."""

    def __init__(self, path: Path, descriptors: list[int]) -> None:
        self._path = path
        self._descriptors = descriptors

    def fileno(self) -> int:
        return self._descriptors[0]

    def write(self, text: str) -> int:
        with suppress(OSError):
            if os.fstat(self.fileno()).st_size >= ROTATE_AT_BYTES:
                self._rotate()
        with suppress(OSError):  # A complaint about a full disk would go to this same file.
            os.write(self.fileno(), text.encode(errors="backslashreplace"))
        return len(text)

    def _rotate(self) -> None:
        names = [self._path, *(Path(f"{self._path}.{n + 1}") for n in range(OLD_FILES))]
        for older in range(OLD_FILES, 0, -1):
            with suppress(FileNotFoundError):
                names[older - 1].replace(names[older])
        fresh = os.open(self._path, os.O_WRONLY | os.O_CREAT | os.O_APPEND, 0o600)
        for descriptor in self._descriptors:
            os.dup2(fresh, descriptor)
        os.close(fresh)


def guard_standard_output(own_log: Path) -> None:
    """Replace `sys.stdout`, so that what a source prints is covered too.

    Any other file is the operator's to rotate, and has no reader to wait for. It is written
    directly, so that a crash loses none of it.
    """
    output = os.fstat(1)
    shared = [each for each in (1, 2) if os.path.samestat(os.fstat(each), output)]
    if not stat.S_ISREG(output.st_mode):
        sys.stdout = QueuedOutput(1)
        if 2 in shared:
            sys.stderr = sys.stdout
    elif own_log.exists() and os.path.samestat(own_log.stat(), output):
        sys.stdout = RotatedOutput(own_log, shared)


def drain_standard_output(within: float = 0.5) -> None:
    """Before the process ends, or becomes another program."""
    if isinstance(sys.stdout, QueuedOutput):
        sys.stdout.drain(within)
