"""The durable peer: DBOS on SQLite as it comes, with one-step workflows. It prints their rate.

It runs in a Python of its own, with no HTTP and no logs. `queued` is the same work as archond's.
The queue is polled every 10 ms, since the default would start one batch a second. `called` has
threads call the workflow, which is DBOS's quickest way, and records nothing of what waits.
"""

import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor

from dbos import DBOS

POLL_SECONDS = 0.01


@DBOS.step()
def spawn():
    subprocess.run(["bash", "-c", ":"], check=True)


@DBOS.workflow()
def noop():
    spawn()


def queued(count, at_once):
    handles = [DBOS.enqueue_workflow("runs", noop) for _ in range(count)]
    for handle in reversed(handles):  # Waiting for the last one first saves polls.
        handle.get_result(polling_interval_sec=5 * POLL_SECONDS)


def called(count, at_once):
    with ThreadPoolExecutor(at_once) as pool:
        list(pool.map(lambda _: noop(), range(count)))


def main(way, count, at_once):
    DBOS(config={"name": "peer", "system_database_url": "sqlite:///peer.db", "log_level": "ERROR"})
    DBOS.launch()
    if way is queued:
        DBOS.register_queue("runs", worker_concurrency=at_once, polling_interval_sec=POLL_SECONDS)
    way(at_once, at_once)  # To warm up. A queue's worker also takes up to a second to start.
    started = time.perf_counter()
    way(count, at_once)
    print(count / (time.perf_counter() - started))
    DBOS.destroy()


if __name__ == "__main__":
    main({"queued": queued, "called": called}[sys.argv[1]], *map(int, sys.argv[2:]))
