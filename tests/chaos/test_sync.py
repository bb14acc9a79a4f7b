"""SIGKILL is not power loss, so watch the system calls: each delivery is written to the journal,
then a sync begins and ends, and only then is it acknowledged. The size is the number of deliveries.
"""

import re
import subprocess
from concurrent.futures import ThreadPoolExecutor

import psutil

from tests.chaos import load
from tests.support.programs import need
from tests.support.site import ARCHON

SIGNAL = re.compile(r"sync-\d+-")


def test_the_journal_is_synced_before_each_acknowledgement(site, size):
    trace = site.folder / "trace"
    calls = "trace=recvfrom,read,write,sendto,pwrite64,fsync,fdatasync"
    strace = [need("strace"), "-f", "-y", "-s", "5000", "-e", calls, "-o", trace]
    load.add_sources(site, {"orders": site.binding("never-started")})
    site.spawn = lambda *args, env, stdout: subprocess.Popen(
        [*strace, ARCHON, *args], env=site.env | env, stdout=stdout, stderr=stdout
    )
    daemon = site.serve(host=None)
    address = daemon.address("webhooks")
    signals = [f"sync-{number}-" for number in range(size(40))]
    with ThreadPoolExecutor(8) as senders:
        statuses = set(senders.map(lambda each: load.deliver(address, "orders", each), signals))
    assert statuses == {200}
    psutil.Process(daemon.process.pid).children()[0].terminate()
    assert daemon.process.wait(60) == 0

    acknowledged, syncs = _follow(trace.read_text().splitlines())
    assert sorted(acknowledged) == sorted(signals)
    load.report("Sync", acknowledged_after_their_sync=len(acknowledged), syncs=syncs)


def _follow(lines):
    begun, covered, asked_on = {}, {}, {}
    written, durable, acknowledged, syncs = set(), set(), [], 0
    for line in lines:
        thread, call = line.split(maxsplit=1)
        # strace splits a call in two when another thread's comes between its start and its end.
        starts, ends = not call.startswith("<..."), not call.endswith("<unfinished ...>")
        call = begun[thread] = call if starts else begun[thread] + call
        if not (found := re.match(r"(\w+)\(\d+<(.*?)>", call)):
            continue
        name, file = found.groups()
        if file.endswith("archond.db-wal"):
            if name == "pwrite64" and ends:
                written.update(SIGNAL.findall(call))
            if name.endswith("sync") and starts:
                covered[thread] = set(written)
            if name.endswith("sync") and call.endswith("= 0"):
                durable |= covered[thread]
                syncs += 1
        elif name in ("recvfrom", "read") and (signal := SIGNAL.search(call)):
            asked_on[file] = signal[0]
        elif starts and file.startswith("socket:") and '"HTTP/1.1 200' in call:
            assert asked_on[file] in durable, f"{asked_on[file]} was acknowledged too soon"
            acknowledged.append(asked_on[file])
    return acknowledged, syncs
