"""The calls to the kernel and the C library that differ between Linux and macOS."""

import os
import select
import signal
import socket
import struct
import subprocess
import sys
import threading
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from functools import cache
from pathlib import Path
from typing import Literal, Protocol

HAS_NAMESPACES = sys.platform == "linux"
"""Whether bubblewrap can confine a program here."""


class Socket(Protocol):
    def getsockopt(self, level: int, option: int, size: int, /) -> bytes: ...


if sys.platform == "linux":

    def peer_uid(sock: Socket) -> int:
        """The user at the other end of a Unix socket, as the kernel saw it connect."""
        ucred = struct.Struct("iII")
        _pid, uid, _gid = ucred.unpack(
            sock.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, ucred.size)
        )
        return int(uid)

    _M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3

    def return_free_memory() -> None:
        """glibc keeps the holes that threads leave in its heaps, and a daemon would only grow."""
        import ctypes

        if trim := getattr(ctypes.CDLL(None), "malloc_trim", None):
            trim(0)

    @cache
    def expect_large_blocks() -> None:
        """Keep them out of glibc's heaps, where it puts them once one of their size was freed.

        There they would be copied as they grow, and each thread's heap would keep its own.
        """
        import ctypes

        if set_option := getattr(ctypes.CDLL(None), "mallopt", None):
            set_option(_M_MMAP_THRESHOLD, 2**20)
            set_option(_M_TRIM_THRESHOLD, 2**21)

    @contextmanager
    def exit_descriptor(pid: int) -> Iterator[int]:
        """A descriptor that becomes readable when our child `pid` exits."""
        try:
            descriptor = os.pidfd_open(pid)
        except (AttributeError, OSError):  # Some builds of Python lack it, and kernels before 5.3.
            descriptor, writing = os.pipe()
            threading.Thread(target=_close_at_exit, args=(pid, writing), daemon=True).start()
        try:
            yield descriptor
        finally:
            os.close(descriptor)

    def _close_at_exit(pid: int, descriptor: int) -> None:
        with suppress(ChildProcessError):
            os.waitid(os.P_PID, pid, os.WEXITED | os.WNOWAIT)
        os.close(descriptor)

    @cache
    def boot_id() -> str:
        """Differs after each boot of the machine."""
        return Path("/proc/sys/kernel/random/boot_id").read_text().strip()

    def _ignored_and_handled(pid: int) -> list[str]:
        lines = Path(f"/proc/{pid}/status").read_text(errors="replace").splitlines()
        return [line.split()[1] for line in lines if line.startswith(("SigIgn:", "SigCgt:"))]

else:
    _SOL_LOCAL, _LOCAL_PEERCRED, _XUCRED_SIZE = 0, 1, 76

    def return_free_memory() -> None:
        """The allocator of macOS does this by itself."""

    def expect_large_blocks() -> None:
        """The allocator of macOS always maps them apart."""

    def peer_uid(sock: Socket) -> int:
        xucred = sock.getsockopt(_SOL_LOCAL, _LOCAL_PEERCRED, _XUCRED_SIZE)
        _version, uid = struct.unpack_from("II", xucred)
        return int(uid)

    @contextmanager
    def exit_descriptor(pid: int) -> Iterator[int]:
        once = select.KQ_EV_ADD | select.KQ_EV_ONESHOT
        with closing(select.kqueue()) as queue:
            try:
                exit = select.kevent(pid, select.KQ_FILTER_PROC, once, select.KQ_NOTE_EXIT)
                queue.control([exit], 0)
            except ProcessLookupError:
                # It has exited already, so let a timer of no length make the queue readable.
                queue.control([select.kevent(0, select.KQ_FILTER_TIMER, once)], 0)
            yield queue.fileno()

    @cache
    def boot_id() -> str:
        return _said("/usr/sbin/sysctl", "-n", "kern.bootsessionuuid")

    def _ignored_and_handled(pid: int) -> list[str]:
        return _said("/bin/ps", "-o", "sigignore=", "-o", "sigcatch=", "-p", str(pid)).split()

    def _said(*argv: str) -> str:
        return subprocess.run(argv, capture_output=True, text=True).stdout.strip()


def hangup_disposition(pid: int) -> Literal["ignored", "handled", "default"]:
    """What a process does about SIGHUP. One that can't be asked is taken to ignore it."""
    with suppress(OSError, ValueError):
        bit = 1 << signal.SIGHUP - 1
        ignored, handled = (int(mask, 16) & bit for mask in _ignored_and_handled(pid))
        return "ignored" if ignored else "handled" if handled else "default"
    return "ignored"
