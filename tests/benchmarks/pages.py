"""Each page and search with the long history of `scale` and 1,000 triggers, beside a small home.

The small one has 100 runs, and enough triggers and waiting requests to fill each page.
"""

from datetime import UTC, datetime

from tests.benchmarks import history
from tests.benchmarks.measuring import STORES, medians_ms, report, scratch
from tests.benchmarks.scale import RUNS
from tests.support.console import Console

PATHS = """
    /  /runs  /runs?status=failed  /runs?status=completed&before={middle}  /runs?workflow=gate
    /runs?mine=1  /runs?mine=1&status=paused  /runs?mine=1&workflow=gate
    /runs?workflow=gate&status=completed  /runs?workflow=job-1&status=paused
    /runs?workflow=gate&status=failed  /runs?source=timer&status=failed  /runs?trigger=job-1
    /runs?search=job  /runs?search=job-1  /runs?search=gat  /runs?search=nothing
    /runs?search=gat&status=failed  /runs?search={middle}  /runs?since={today}
    /runs/{paused}  /runs/{paused}/log  /triggers  /triggers?search=job  /triggers/job-1
    /resources  /resources/all  /settings
    /receipts  /receipts?source=none  /receipts?search=job  /receipts?search={middle}
    /receipts?since={today}  /receipts/{middle}
    /api/workflows/runs  /api/workflows/runs?status=paused  /api/workflows/runs/{middle}
    /api/runs/attention  /api/receipts  /api/resources
"""
OF_EVERY_TRIGGER = "/api/triggers  /api/health  /metrics"
"""These tell of each trigger, so they grow with the triggers."""


def reader(site, runs, triggers):
    """Gives, for a path, the work of fetching it."""
    history.fill_with_jobs(
        site, triggers, runs=runs, queued=max(25, runs // 20), resources=max(60, runs // 100)
    )
    console = Console(site)
    console.admin.post("/api/reload").raise_for_status()
    ((middle,),) = site.sql("SELECT id FROM runs ORDER BY seq LIMIT 1 OFFSET :n", n=runs // 2)
    ids = {"middle": middle, "paused": console.paused()["id"], "today": datetime.now(UTC).date()}
    return lambda path: lambda: console.admin.get(path.format(**ids)).raise_for_status()


def main():
    for store in STORES:
        with scratch(store) as large, scratch(store) as small:
            readers = reader(large, RUNS, 1000), reader(small, 100, 30)
            for paths, target in ((PATHS, "<= 1.5"), (OF_EVERY_TRIGGER, "")):
                for path in paths.split():
                    many, few = medians_ms(*(fetch(path) for fetch in readers), times=21)
                    report(f"{path}, {store}", many, "ms", "100 runs", few, target)
