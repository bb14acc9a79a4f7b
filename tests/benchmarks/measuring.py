"""Scratch sites, a load generator, and the line that each figure is printed as."""

import selectors
import socket
import statistics
import subprocess
import tempfile
import time
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path
from urllib.parse import urlsplit

from tests.support.postgres import Server
from tests.support.site import ARCHON, Site, signed

PEERS = {}
"""The paths of the programs that were given: `archon`, `before`, and a Python with `dbos`."""
STORES = ("sqlite", "postgresql")
KILOBYTE = b'{"n": 1, "pad": "' + b"x" * 1005 + b'"}'


def report(what, ours, unit, beside=None, theirs=None, target=""):
    line = f"  {what:<58}{ours:>10,.1f} {unit:<4}"
    if theirs:
        line += f"{ours / theirs:>7.2f} x {beside} ({theirs:,.1f})"
    print(line + (f"  target {target}" if target else ""), flush=True)


def report_before(ours, unit, before, target=""):
    """A further line, if `before` has the figure of an older release."""
    for theirs in before:
        report("", ours, unit, "the older release", theirs, target)


@contextmanager
def scratch(store="sqlite", program=ARCHON):
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        server = stack.enter_context(closing(Server())) if store == "postgresql" else None
        site = stack.enter_context(closing(Site(folder, program)))
        if server:
            site.env["DATABASE_URL"] = server.new_database()
        yield site


@contextmanager
def now_and_before(store="sqlite"):
    """A list of sites: one for this code and, if one was given, another for the older release."""
    with ExitStack() as stack:
        programs = filter(None, (ARCHON, PEERS.get("before")))
        yield [stack.enter_context(scratch(store, program)) for program in programs]


def seconds(work):
    started = time.perf_counter()
    work()
    return time.perf_counter() - started


def medians(*measures, times=3):
    """Of several measures, taken in turns so that the machine's moods hit all alike.

    One that is None, as that of a peer which was not given, has None for its figure.
    """
    rounds = [[measure and measure() for measure in measures] for _ in range(times)]
    return [column[0] and statistics.median(column) for column in zip(*rounds, strict=True)]


def medians_ms(*works, times=11):
    """Of the time that each takes, after one go to warm up."""
    measures = [work and (lambda work=work: 1000 * seconds(work)) for work in works]
    medians(*measures, times=1)
    return medians(*measures, times=times)


def quietly(argv, cwd, env):
    """A whole command, as work to time."""
    silent = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    return lambda: subprocess.run(list(map(str, argv)), cwd=cwd, env=env, check=True, **silent)


def command(site, *args):
    """One of a site's commands, as work to time."""
    return quietly([site.program, *args], site.project, site.env)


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
