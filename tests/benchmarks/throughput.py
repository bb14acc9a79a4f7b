"""Deliveries through to finished one-step runs, at capacity 8."""

import statistics
import time

from tests.benchmarks import peers
from tests.benchmarks.measuring import KILOBYTE, STORES, post_all, report, request, scratch

COUNT, ROUNDS = 800, 3


def serve_noop(site, script=":", capacity=8):
    site.workflow("noop", f"mutates_checkout: false\nnodes: [{{id: a, bash: '{script}'}}]")
    site.source(site.binding("noop", capacity=capacity))
    return site.serve()


def deliveries(count):
    return [request("/webhooks/sources/orders", KILOBYTE) for _ in range(count)]


def completed(site):
    return site.sql("SELECT coalesce(sum(runs), 0) FROM run_counts WHERE status = 'completed'")[0][
        0
    ]


def run_rate(site, address, count=COUNT):
    requests, goal = deliveries(count), completed(site) + count
    started = time.perf_counter()
    post_all(address, requests)
    while completed(site) < goal:
        time.sleep(0.05)
    return count / (time.perf_counter() - started)


def main():
    for store in STORES:
        with scratch(store) as site:
            address = serve_noop(site).address("webhooks")
            rounds = [(run_rate(site, address), peers.spawn_rate(COUNT, 8)) for _ in range(ROUNDS)]
            rate, floor = map(statistics.median, zip(*rounds, strict=True))
            report(store, rate, "/s", "bare spawns from trio", floor, ">= 0.4")
