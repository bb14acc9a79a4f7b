"""Deliveries through to finished one-step runs, at capacity 8."""

import time
from contextlib import closing
from functools import partial

from tests.benchmarks import peers
from tests.benchmarks.measuring import (
    KILOBYTE,
    PEERS,
    STORES,
    medians,
    now_and_before,
    post_all,
    report,
    report_before,
    request,
)

COUNT, CAPACITY = 800, 8
TARGETS = {"sqlite": ">= 0.45", "postgresql": ">= 0.25"}


def serve_noop(site, script=":", capacity=CAPACITY):
    site.workflow("noop", f"mutates_checkout: false\nnodes: [{{id: a, bash: '{script}'}}]")
    site.source(site.binding("noop", capacity=capacity))
    return site.serve()


def deliveries(count):
    return [request("/webhooks/sources/orders", KILOBYTE) for _ in range(count)]


def completed(database):
    query = "SELECT coalesce(sum(runs), 0) FROM run_counts WHERE status = 'completed'"
    return database.execute(query).fetchall()[0][0]


def run_rate(site, address, count=COUNT):
    with closing(site.connect()) as database:
        requests, goal = deliveries(count), completed(database) + count
        started = time.perf_counter()
        post_all(address, requests)
        while completed(database) < goal:
            time.sleep(0.02)
        return count / (time.perf_counter() - started)


def main():
    for store in STORES:
        with now_and_before(store) as sites:
            has_dbos = store == "sqlite" and "dbos" in PEERS
            floor, queued, called, rate, *before = medians(
                partial(peers.spawn_rate, COUNT, CAPACITY),
                *(
                    partial(peers.dbos_rate, way, COUNT // 2, CAPACITY) if has_dbos else None
                    for way in ("queued", "called")
                ),
                *(partial(run_rate, site, serve_noop(site).address("webhooks")) for site in sites),
            )
            report(store, rate, "/s", "bare spawns from trio", floor, TARGETS[store])
            if has_dbos:
                report("", rate, "/s", "DBOS with its queue", queued, ">= 6")
                report("", rate, "/s", "DBOS called from threads", called)
            report_before(rate, "/s", before)
