"""Memory after a burst, and CPU while many runs are paused."""

import time

import psutil

from tests.benchmarks import peers
from tests.benchmarks.measuring import KILOBYTE, STORES, post_all, report, scratch
from tests.benchmarks.throughput import deliveries, serve_noop

BURST, PAUSED, IDLE_SECONDS = 20_000, 10_000, 10


def megabytes(process):
    return process.memory_info().rss / 1e6


def idle_percent(process):
    time.sleep(1)
    before = sum(process.cpu_times()[:2])
    time.sleep(IDLE_SECONDS)
    return 100 * (sum(process.cpu_times()[:2]) - before) / IDLE_SECONDS


def main():
    for store in STORES:
        with scratch(store) as site:
            daemon = serve_noop(site, "sleep 600", capacity=1)
            address, process = daemon.address("webhooks"), psutil.Process(daemon.process.pid)
            daemon.address("console")
            time.sleep(2)
            idle = megabytes(process)
            post_all(address, deliveries(BURST))
            while site.sql("SELECT 1 FROM requests WHERE status = 'pending' LIMIT 1"):
                time.sleep(0.5)
            report(
                f"growth over {BURST:,} that queue, {store}",
                megabytes(process) - idle,
                "MB",
                target="< 20",
            )

    with scratch() as site, peers.webhook(site, ":") as (address, process):
        idle = megabytes(process)
        post_all(address, [peers.webhook_request(KILOBYTE)] * BURST)
        report(f"webhook's growth over {BURST:,}", megabytes(process) - idle, "MB")

    with scratch() as site:
        site.workflow(
            "nap", "mutates_checkout: false\nnodes: [{id: a, wait: {duration_ms: 86400000}}]"
        )
        site.source(site.binding("nap", capacity=8))
        daemon = site.serve()
        process = psutil.Process(daemon.process.pid)
        report("idle CPU", idle_percent(process), "%")
        post_all(daemon.address("webhooks"), deliveries(PAUSED))
        while site.sql("SELECT 1 FROM line LIMIT 1"):
            time.sleep(0.5)
        report(f"idle CPU with {PAUSED:,} paused runs", idle_percent(process), "%")
