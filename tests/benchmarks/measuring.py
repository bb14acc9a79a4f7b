"""Scratch sites, a load generator, and the line that each figure is printed as."""

import selectors
import socket
import statistics
import subprocess
import tempfile
import time
from contextlib import closing, contextmanager
from pathlib import Path
from urllib.parse import urlsplit

from tests.support.postgres import Server
from tests.support.site import Site, signed

ARCHON_PEER = None
STORES = ("sqlite", "postgresql")
KILOBYTE = b'{"n": 1, "pad": "' + b"x" * 1005 + b'"}'


def report(what, ours, unit, beside=None, theirs=None, target=""):
    line = f"  {what:<58}{ours:>10,.1f} {unit:<4}"
    if theirs:
        line += f"{ours / theirs:>7.2f} x {beside} ({theirs:,.1f})"
    print(line + (f"  target {target}" if target else ""), flush=True)


@contextmanager
def scratch(store="sqlite"):
    with tempfile.TemporaryDirectory() as folder:
        if store == "sqlite":
            with closing(Site(Path(folder))) as site:
                yield site
        else:
            with closing(Server()) as server, closing(Site(Path(folder))) as site:
                site.env["DATABASE_URL"] = server.new_database()
                yield site


def seconds(work):
    started = time.perf_counter()
    work()
    return time.perf_counter() - started


def medians_ms(*works, times=11):
    """Of several pieces of work, taken in turns so that the machine's moods hit all alike."""
    rounds = [[seconds(work) for work in works] for _ in range(times + 1)]
    return [1000 * statistics.median(column) for column in zip(*rounds[1:], strict=True)]


def quietly(argv, cwd, env):
    """A whole command, as work to time."""
    silent = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    return lambda: subprocess.run(list(map(str, argv)), cwd=cwd, env=env, check=True, **silent)


def request(path, body, headers=None):
    """The bytes of a POST, signed as Standard Webhooks unless other headers are given."""
    fields = {"host": "localhost", "content-length": len(body)} | (headers or signed(body))
    head = "".join(f"{name}: {value}\r\n" for name, value in fields.items())
    return f"POST {path} HTTP/1.1\r\n{head}\r\n".encode(), body


def connect(address):
    connection = socket.create_connection(("127.0.0.1", urlsplit(address).port))
    connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return connection


def post_all(address, requests, connections=32):
    """Send each request once over kept-alive connections, and give the rate of 2xx answers."""
    waiting, unanswered = iter(requests), len(requests)
    with selectors.DefaultSelector() as selector:
        sockets = [connect(address) for _ in range(min(connections, len(requests)))]
        started = time.perf_counter()
        for connection in sockets:
            selector.register(connection, selectors.EVENT_READ, bytearray())
            connection.sendall(b"".join(next(waiting)))
        while unanswered:
            for key, _ in selector.select():
                received = key.fileobj.recv(65536)
                assert received, "the server hung up"
                key.data.extend(received)
                if _is_whole(key.data):
                    assert key.data[9:10] == b"2", bytes(key.data)
                    key.data.clear()
                    unanswered -= 1
                    if following := next(waiting, None):
                        key.fileobj.sendall(b"".join(following))
        rate = len(requests) / (time.perf_counter() - started)
    for connection in sockets:
        connection.close()
    return rate


def _is_whole(response):
    head, ended, body = response.partition(b"\r\n\r\n")
    return ended and len(body) >= int(head.lower().split(b"content-length:")[1].split()[0])
