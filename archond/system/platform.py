"""All that differs between Linux and macOS."""

import os
import select
import socket
import struct
import sys
from collections.abc import Iterator
from contextlib import closing, contextmanager
from typing import Protocol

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

    def return_free_memory() -> None:
        """glibc keeps the holes that threads leave in its heaps, and a daemon would only grow."""
        import ctypes

        if trim := getattr(ctypes.CDLL(None), "malloc_trim", None):
            trim(0)

    @contextmanager
    def exit_descriptor(pid: int) -> Iterator[int]:
        """A descriptor that becomes readable when our child `pid` exits."""
        descriptor = os.pidfd_open(pid)
        try:
            yield descriptor
        finally:
            os.close(descriptor)

else:
    _SOL_LOCAL, _LOCAL_PEERCRED, _XUCRED_SIZE = 0, 1, 76

    def return_free_memory() -> None:
        """The allocator of macOS does this by itself."""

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
