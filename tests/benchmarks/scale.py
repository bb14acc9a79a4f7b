"""With 1,000,000 receipts and runs, 50,000 queued and 10,000 resources, beside a small journal."""

import os
from functools import partial

from tests.benchmarks import history
from tests.benchmarks.commands import short_commands
from tests.benchmarks.measuring import (
    STORES,
    command,
    medians,
    medians_ms,
    post_all,
    report,
    scratch,
)
from tests.benchmarks.throughput import deliveries, run_rate, serve_noop

RUNS = int(os.environ.get("RUNS", 1_000_000))


def compare(large, small, store):
    sites = (large, small)

    def show(what, pair, unit="ms"):
        report(f"{what}, {store}", pair[0], unit, "100 runs", pair[1], "<= 1.5")

    def cost(rate_of):
        return [1e6 / rate for rate in medians(*(partial(rate_of, site) for site in sites))]

    show("start and stop", medians_ms(*(lambda s=s: serve_noop(s).stop() for s in sites), times=5))
    address = {site: serve_noop(site).address("webhooks") for site in sites}
    show("a run, from delivery to end", cost(lambda site: run_rate(site, address[site], 500)), "us")

    commands = [short_commands(site) for site in sites]
    for name in ("workflow runs --json", "trigger list", "trigger fire"):
        show(name, medians_ms(*(each[name] for each in commands), times=7))
    behind = [
        command(site, "trigger", "fire", "--config", site.fire_file("noop", resource="backlog"))
        for site in sites
    ]
    show("trigger fire, behind the queue", medians_ms(*behind, times=7))

    for site in sites:
        site.close()
        address[site] = site.serve(host=None).address("webhooks")
    show("an acknowledgement", cost(lambda site: post_all(address[site], deliveries(3000))), "us")


def main():
    for store in STORES:
        with scratch(store) as large, scratch(store) as small:
            history.fill(large, runs=RUNS, queued=RUNS // 20, resources=RUNS // 100)
            history.fill(small, runs=100, queued=5)
            compare(large, small, store)
