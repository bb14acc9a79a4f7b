"""The proportional set size of an idle daemon and its keeper, after 200 runs."""

import time

import httpx
import psutil

from tests.benchmarks.measuring import STORES, report, scratch
from tests.benchmarks.throughput import run_rate, serve_noop


def report_size(store):
    with scratch(store) as site:
        daemon = serve_noop(site)
        run_rate(site, daemon.address("webhooks"), 200)
        site.archon("status")
        site.archon("trigger", "status")
        processes = [psutil.Process(daemon.process.pid), *site.keepers()]
        token = site.json("token", "create", "benchmark")["secret"]

        def visit(*paths, **headers):
            for path in paths:
                url = daemon.address("console") + path
                httpx.get(url, headers=headers, trust_env=False).raise_for_status()

        def proportional_size():
            time.sleep(2)
            return sum(process.memory_full_info().pss for process in processes) / 1e6

        visit("/health")
        report(f"idle daemon and keeper, {store}", proportional_size(), "MB", target="<= 60")
        visit("/", "/triggers", "/api/workflows/runs", authorization=f"Bearer {token}")
        report(
            f"the same, once the console was used, {store}",
            proportional_size(),
            "MB",
            target="<= 60",
        )


def main():
    for store in STORES:
        report_size(store)
