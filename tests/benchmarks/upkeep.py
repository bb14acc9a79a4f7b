"""`prune`, and what a monitor asks of a large home."""

from tests.benchmarks import history
from tests.benchmarks.measuring import (
    STORES,
    medians_ms,
    now_and_before,
    report,
    scratch,
    seconds,
)
from tests.support.console import Console

PRUNED = 50_000
LARGE = {"runs": 50_000, "queued": 50_000, "resources": 10_000}
THIRD = "<= 0.33"


def prune_ms(site, runs, *, with_logs=True):
    """Each run has a receipt and a step."""
    history.fill(site, runs=runs)
    (log,) = site.home.glob("workspaces/*/*/logs/*.jsonl")
    content = log.read_bytes()
    for (run_id,) in site.sql("SELECT id FROM runs") if with_logs else ():
        log.with_stem(run_id).write_bytes(content)
    site.write(site.home / "triggers.toml", "[retention]\nkeep_runs = 10\n")
    took = seconds(lambda: site.archon("prune"))
    assert len(site.sql("SELECT id FROM runs")) == 10 >= len(list(log.parent.glob("*.jsonl")))
    return 1000 * took


def monitor(site, **sizes):
    """Gives, for a path, the work of fetching it."""
    history.fill(site, **sizes)
    client = Console(site).admin
    return lambda path: lambda: client.get(path).raise_for_status()


def report_third(what, ours, before=None):
    report(what, ours, "ms", "the older release", before, before and THIRD)


def main():
    for with_logs in (False, True):
        with now_and_before() as sites:
            took = [prune_ms(site, PRUNED, with_logs=with_logs) for site in sites]
            report_third(f"prune {PRUNED:,} runs" + ", each with a log" * with_logs, *took)
    for store in STORES:
        with now_and_before(store) as sites, scratch(store) as site:
            large = [monitor(each, **LARGE) for each in sites]
            small = monitor(site, runs=100, queued=5)
            many, few = medians_ms(large[0]("/api/health"), small("/api/health"), times=101)
            what = f"/api/health with {LARGE['queued']:,} queued, {store}"
            report(what, many, "ms", "a small home", few, "1")
            took = medians_ms(*(fetch("/metrics") for fetch in large))
            report_third(f"/metrics with {LARGE['resources']:,} resources, {store}", *took)
