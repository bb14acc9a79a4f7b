"""Each page and list call with the long history of `scale`, beside its time with 100 runs."""

from tests.benchmarks import history
from tests.benchmarks.measuring import STORES, medians_ms, report, scratch
from tests.benchmarks.scale import RUNS
from tests.support.console import Console

PATHS = """
    /  /?status=failed  /?status=completed&before={middle}  /?workflow=gate  /?mine=1
    /?workflow=gate&status=completed  /?workflow=history&status=paused
    /?source=timer&status=failed  /?mine=1&status=paused  /?mine=1&workflow=gate
    /runs/{paused}  /runs/{paused}/log  /triggers  /triggers/nightly  /resources  /settings
    /receipts  /receipts?source=none  /receipts/{middle}
    /api/workflows/runs  /api/workflows/runs?status=paused  /api/workflows/runs/{middle}
    /api/runs/attention  /api/triggers  /api/receipts  /api/resources  /api/health  /metrics
"""


def reader(site, runs):
    """Gives, for a path, the work of fetching it."""
    # The small journal has enough to fill each page too.
    history.fill(site, runs=runs, queued=max(25, runs // 20), resources=max(60, runs // 100))
    site.archon("trigger", "set", "nightly", "--run", "true", "--every", "300d", "--enable")
    console = Console(site)
    ((middle,),) = site.sql("SELECT id FROM runs ORDER BY seq LIMIT 1 OFFSET :n", n=runs // 2)
    ids = {"middle": middle, "paused": console.paused()["id"]}
    return lambda path: lambda: console.admin.get(path.format(**ids)).raise_for_status()


def main():
    for store in STORES:
        with scratch(store) as large, scratch(store) as small:
            readers = reader(large, RUNS), reader(small, 100)
            for path in PATHS.split():
                many, few = medians_ms(*(fetch(path) for fetch in readers), times=21)
                report(f"{path}, {store}", many, "ms", "100 runs", few, "<= 1.5")
