"""Listening inside the sandbox's network, from outside it."""

import _socket
import _thread
import errno
import fcntl
import os
import select
import time

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any

_NS_GET_USERNS = 0xB701
_BACKLOG = 1024


def open_in(pid: int, doors: list[tuple[int, str | None]]) -> list[int]:
    """Listening sockets in the network of the process `pid`, one for each door.

    A socket stays in the network where it was made, whoever holds it. No process can come back
    from another's namespaces, so a child goes in to make them, and sends them out.
    """
    network = os.open(f"/proc/{pid}/ns/net", os.O_RDONLY)
    ours, theirs = _socket.socketpair()
    if (child := os.fork()) == 0:
        code = errno.EIO
        try:
            owner = fcntl.ioctl(network, _NS_GET_USERNS)
            if not os.path.samestat(os.fstat(owner), os.stat("/proc/self/ns/user")):  # noqa: PTH116
                _enter(owner)
            _enter(network)
            for port, onward in doors:
                listener = _listen(port, onward)
                rights = memoryview(bytearray(4)).cast("i")
                rights[0] = listener.fileno()
                theirs.sendmsg([b"."], [(_socket.SOL_SOCKET, _socket.SCM_RIGHTS, rights)])
            code = 0
        except OSError as error:
            code = error.errno or code
        finally:
            os._exit(code)
    theirs.close()
    sent = [ours.recvmsg(1, _socket.CMSG_LEN(4))[1] for _ in doors]
    if code := os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]):
        raise OSError(code, os.strerror(code))
    return [memoryview(rights).cast("i")[0] for ((_, _, rights),) in sent]


def serve(listeners: list[int], orders: "dict[str, Any]", note: "Callable[[str], None]") -> None:
    select.select(listeners, [], [])
    import socket

    from archond.workflow.sandbox.network import HostPort, Network
    from archond.workflow.sandbox.warden.proxy import Proxy

    public, hosts = orders["network"]
    proxy = Proxy(Network(public, [HostPort(*host) for host in hosts]), orders["proxies"], note)
    doors = {
        socket.socket(fileno=listener): HostPort(onward, port) if onward else None
        for listener, (port, onward) in zip(listeners, orders["doors"], strict=True)
    }
    while True:
        for door in select.select(doors, [], [])[0]:
            proxy.room.acquire()
            try:
                _thread.start_new_thread(proxy.serve, (door.accept()[0], doors[door]))
            except (OSError, RuntimeError):  # Out of descriptors or threads, until others end.
                proxy.room.release()
                time.sleep(0.1)


def _listen(port: int, onward: str | None) -> _socket.socket:
    """On every address, since its loopback may not have one yet."""
    listener = _socket.socket(_socket.AF_INET6 if onward == "::1" else _socket.AF_INET)
    listener.bind(("", port))
    listener.listen(_BACKLOG)
    return listener


def _enter(namespace: int) -> None:
    if setns := getattr(os, "setns", None):  # From Python 3.12.
        setns(namespace)
        return
    import _ctypes  # `ctypes` itself would take a third of the warden's start.

    calls: Any = _ctypes
    if calls.call_function(calls.dlsym(calls.dlopen(None), "setns"), (namespace, 0)):
        raise OSError(errno.EPERM, "setns")
