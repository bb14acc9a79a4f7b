"""The day's commands, REST calls and pages, in a usual home and in one of ten times its size.

The usual one has 20 schedules with 2,000 runs, a log of 200 KB, 10 open failures, 5 agents' runs
and a crontab of 20 lines. A daemon serves each.
"""

import json
import shlex
from functools import partial

from tests.benchmarks import history
from tests.benchmarks.measuring import STORES, command, medians, report, scratch, seconds
from tests.support import priced_agent
from tests.support.console import Console
from tests.support.site import until
from tests.support.triggers import define

# Each line is timed as a whole. `;` parts its steps, of which the later ones undo the first.
WORK = """
    logs noisy
    logs failing --failed --since 1d
    GET /api/triggers/noisy/logs
    GET /api/runs/{noisy}/log
    GET /runs/{noisy}/log
    GET /runs/{noisy}/log?find=19999
    GET /runs/{noisy}/log.txt
    trigger next --within 1d
    GET /api/next?within=1d
    GET /
    status
    trigger status
    GET /api/triggers
    GET /triggers
    trigger status failing
    GET /api/triggers/failing
    GET /triggers/failing
    trigger status agent
    GET /api/triggers/agent
    GET /triggers/agent
    GET /api/health
    GET /metrics
    doctor
    GET /api/disk
    GET /settings
    workflow runs --trigger job-1 --since 1d
    GET /api/workflows/runs?search=job-1
    GET /runs?search=job-1
    GET /receipts?search=job-1
    trigger fire job-1 --follow
    POST /api/triggers/job-1/fire
    POST /triggers/job-1/fire
    trigger retry failing
    POST /api/triggers/failing/retry
    POST /triggers/failing/retry seen=1000
    trigger rename job-2 other; trigger rename other job-2
    POST /api/triggers/job-2/rename to=other; POST /api/triggers/other/rename to=job-2
    trigger disable job-3; trigger enable job-3
    POST /api/triggers/job-3/disable; POST /api/triggers/job-3/enable
    POST /triggers/job-3/disable; POST /triggers/job-3/enable
    pause; unpause
    POST /api/pause; POST /api/unpause
    POST /pause; POST /api/unpause
    trigger reload
    import crontab {crontab} --dialect vixie --dry-run
    restart
"""


class Home:
    def __init__(self, site, size):
        self.site = site
        history.fill_with_jobs(site, 20 * size, runs=2000 * size)
        settings = priced_agent.install(site.folder)
        site.write(site.home / "config.yaml", json.dumps(settings))
        self.console = Console(site)
        lines = (f"{n % 60} 3 * * * /usr/local/bin/task{n} --all\n" for n in range(20 * size))
        self._names = {"crontab": site.write("crontab", "".join(lines))}

        define(site, "noisy", "--every", "1d", run=f"seq -f 'copied file %.0f' {12_000 * size}")
        site.archon("trigger", "fire", "noisy", "--follow")
        self._names["noisy"] = site.json("workflow", "runs", "--trigger", "noisy")["runs"][0]["id"]

        (inbox := site.folder / "inbox").mkdir()
        define(site, "failing", "--path", inbox, "--each", "--debounce", "100ms", run="false")
        for n in range(10 * size):
            site.write(inbox / str(n), "text")
        until(lambda: len(site.sql("SELECT 1 FROM failures")) == 10 * size)

        site.workflow("agent", "mutates_checkout: false\nnodes: [{id: a, prompt: turn 0.01}]")
        options = "--every", "1d", "--workflow", "agent", "--spend", "100/1d", "--enable"
        site.archon("trigger", "set", "agent", *options)
        for _ in range(5 * size):
            self.console.admin.post("/api/triggers/agent/fire").raise_for_status()
            self._settle()

    def took_ms(self, line):
        steps = [self._work(*shlex.split(each)) for each in line.format(**self._names).split(";")]
        self._settle()
        return 1000 * sum(map(seconds, steps))

    def stop_ms(self):
        took = self.took_ms("stop")
        self.site.serve()
        return took

    def _work(self, verb, *words):
        if verb not in ("GET", "POST"):
            return command(self.site, verb, *words)
        path, fields = words[0], dict(each.split("=") for each in words[1:])
        body = {"json" if path.startswith("/api/") else "data": fields} if fields else {}
        return lambda: self.console.admin.request(verb, path, **body).raise_for_status()

    def _settle(self):
        busy = "SELECT 1 FROM line UNION SELECT 1 FROM runs WHERE status IN ('pending', 'running')"
        until(lambda: not self.site.sql(busy))


def main():
    for store in STORES:
        with scratch(store) as large, scratch(store) as usual:
            homes = Home(large, 10), Home(usual, 1)
            lines = [line.strip() for line in WORK.strip().splitlines()]
            rows = {line: [partial(home.took_ms, line) for home in homes] for line in lines}
            for line, measures in (rows | {"stop": [home.stop_ms for home in homes]}).items():
                many, few = medians(*measures, times=5)
                report(f"{line.split(';')[0]}, {store}", many, "ms", "the usual", few, "<= 10")
