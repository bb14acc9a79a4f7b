"""200 slow clients and 50 unsigned 32 MiB uploads at once, beside signed deliveries.

The size is how many uploads each of the 50 makes. Times are reported, and never asserted.
"""

import re
import socket
import statistics
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from urllib.parse import urlsplit

import pytest

from archond.sources.bodies import MAX_BODY_BYTES
from tests.chaos import load
from tests.support.site import signed

SLOW_CLIENTS, UPLOADERS = 200, 50
BODY = bytes(MAX_BODY_BYTES)


@pytest.mark.skipif(not Path("/proc/self/status").exists(), reason="needs /proc")
def test_flood(site, size, chance):
    witness = load.Witness(site.folder / "witness")
    witness.workflow(site)
    load.add_sources(site, {"plain": witness.binding(site, "pair", 2, seconds=0)})
    daemon = site.serve()
    address = daemon.address("webhooks")
    port = urlsplit(address).port

    signals, waits, over = [], [], threading.Event()
    with ThreadPoolExecutor(UPLOADERS + 1) as pool:
        try:
            slow = [_begin_slowly(port, number) for number in range(SLOW_CLIENTS)]
            dribbling = pool.submit(_dribble, port, slow, over)
            uploads = [pool.submit(_upload, port) for _ in range(UPLOADERS * size(1))]
            while len(signals) < 5 or not all(upload.done() for upload in uploads):
                signals.append(f"s{len(signals)}")
                began = time.monotonic()
                assert load.deliver(address, "plain", signals[-1]) == 200
                waits.append(time.monotonic() - began)
                if len(signals) == 3:
                    assert site.json("status")["pid"] == daemon.process.pid
                time.sleep(chance.uniform(0, 0.1))
            load.settle(site)
        finally:
            over.set()
    dribbling.result()

    status = Path(f"/proc/{daemon.process.pid}/status").read_text()
    peak = int(re.search(r"VmHWM:\s*(\d+) kB", status)[1]) * 1024
    answers = Counter(upload.result() for upload in uploads)
    assert daemon.stop() == 0
    assert load.check(site, witness, signals) == {"completed": len(signals)}
    assert peak < 300e6
    assert answers.keys() <= {401, 429, None}
    assert {event["level"] for event in daemon.events()} == {"info"}, "strangers reached the log"
    load.report(
        "Flood",
        uploads=dict(answers),
        peak_MB=round(peak / 1e6),
        signed=len(signals),
        median_wait_ms=round(1000 * statistics.median(waits)),
        longest_wait_ms=round(1000 * max(waits)),
    )


def _head(length):
    """It looks signed, so the daemon can't refuse it without the body."""
    headers = signed(b"another body") | {"host": "localhost", "content-length": length}
    lines = "".join(f"{name}: {value}\r\n" for name, value in headers.items())
    return f"POST /webhooks/sources/plain HTTP/1.1\r\n{lines}\r\n".encode()


def _begin_slowly(port, number):
    """Half are slow in their headers, and half in their bodies."""
    connection = socket.create_connection(("127.0.0.1", port), timeout=60)
    connection.sendall(_head(10_000) if number % 2 else b"POST / HTTP/1.1\r\nx-slow: ")
    return connection


def _dribble(port, connections, over):
    while not over.wait(0.5):
        for number, connection in enumerate(connections):
            try:
                connection.send(b"x")
            except OSError:
                connection.close()
                connections[number] = _begin_slowly(port, number)
    for connection in connections:
        connection.close()


def _upload(port):
    """The status, or None if the daemon hung up on the upload before that could be read."""
    with socket.create_connection(("127.0.0.1", port), timeout=100) as connection:
        with suppress(ConnectionError):
            connection.sendall(_head(len(BODY)))
            connection.sendall(BODY)
        with suppress(ConnectionError, IndexError):
            return int(connection.recv(100).split()[1])
    return None
