"""Many schedules, large watches and reloads, each beside a steady trickle of deliveries."""

import http.client
import subprocess
import sys
import threading
import time
import timeit
from contextlib import contextmanager
from functools import partial
from itertools import count

import psutil

from actors.journal.relay import SWEEP_SECONDS
from archond import clock
from archond.operations.triggers.status import AskStatus, trigger_status
from tests.benchmarks.history import fill
from tests.benchmarks.measuring import KILOBYTE, post_all, report, request, scratch
from tests.support.notices import operate
from tests.support.site import HOST, until
from tests.support.sources import github_delivery, github_source, write_sources

HEADERS = github_delivery("push", KILOBYTE).headers

# Deliveries go to a host that is not running, so that they cost only their receipts.
HOOK = """
[webhook]
enable = true
[[bindings]]
name = "hook"
cwd = "/"
run = "true"
overlap = "queue"
host = "elsewhere"
[[triggers]]
name = "hook"
binding = "hook"
type = "webhook"
enabled = true
auth = "github"
credential = { type = "env", name = "WEBHOOK_SECRET" }
"""


def tables(site, name, keys):
    binding = f'[[bindings]]\nname = "{name}"\ncwd = "{site.project}"\nrun = "true"\n'
    return f'{binding}[[triggers]]\nname = "{name}"\nbinding = "{name}"\nenabled = true\n{keys}\n'


def schedules(site, line_of):
    keys = 'type = "schedule"\ntimezone = "Europe/Berlin"\ncron = "{}"'
    return [tables(site, f"s{n}", keys.format(line_of(n))) for n in range(1000)]


def next_year(number):
    return f"{number % 60} {number % 24} 1 {(time.gmtime().tm_mon + 5) % 12 + 1} *"


def watch(site, name):
    (site.project / name).mkdir(exist_ok=True)
    return tables(site, name, f'type = "watch"\npath = "{site.project / name}"\ndebounce = "200ms"')


def configure(site, triggers):
    site.write(site.home / "next.toml", HOOK + "".join(triggers)).replace(
        site.home / "triggers.toml"
    )


def start(site, triggers=()):
    configure(site, triggers)
    write_sources(site.home)
    daemon = site.serve()
    until(lambda: number_of(site, "enabled_at IS NOT NULL") == len(triggers) + 1)
    return daemon


def number_of(site, condition):
    return site.sql(f"SELECT count(*) FROM triggers WHERE {condition}")[0][0]


def report_spread(what, seconds, target=""):
    ranked = sorted(seconds)
    report(f"{what}, median", 1000 * ranked[len(ranked) // 2], "ms")
    report(f"{what}, worst of {len(ranked)}", 1000 * ranked[-1], "ms", target=target)


def report_idle(label, daemon, seconds, target=""):
    process = psutil.Process(daemon.process.pid)
    time.sleep(5)
    before = sum(process.cpu_times()[:2])
    time.sleep(seconds)
    share = (sum(process.cpu_times()[:2]) - before) / seconds
    report(f"{label}: idle CPU", 100 * share, "%", target=target)
    report(f"{label}: memory", process.memory_info().rss / 2**20, "MB")


@contextmanager
def beside_deliveries(label, daemon):
    """Time a block, and the deliveries that are sent one by one while it lasts."""
    connection = http.client.HTTPConnection(daemon.address("webhooks").removeprefix("http://"))
    done, waits = threading.Event(), []

    def trickle():
        for number in count():
            began = time.monotonic()
            headers = HEADERS | {"x-github-delivery": f"{label} {number}"}
            connection.request("POST", "/hooks/hook", KILOBYTE, headers)
            reply = connection.getresponse()
            assert reply.read() and reply.status == 202
            waits.append(time.monotonic() - began)
            if done.wait(0.01):
                return

    sender = threading.Thread(target=trickle)
    sender.start()
    began = time.monotonic()
    try:
        yield
    finally:
        took = time.monotonic() - began
        done.set()
        sender.join()
    report(label, 1000 * took, "ms")
    report_spread("  deliveries meanwhile", waits)


def idle(site):
    daemon = start(site, schedules(site, next_year))
    report_idle("1,000 schedules", daemon, SWEEP_SECONDS, "0.5")


def lateness(site):
    for label, line_of in [
        (
            "one due each second",
            lambda n: f"{n % 60} {(time.gmtime().tm_min + n // 60) % 60} * * * *",
        ),
        ("17 due each second", lambda n: f"{n % 60} * * * * *"),
    ]:
        daemon = start(site, schedules(site, line_of))
        time.sleep(3)
        since = clock.now()
        time.sleep(10)
        query = "SELECT occurred_at, received_at FROM receipts WHERE occurred_at > :since"
        late = [clock.seconds(at) - clock.seconds(due) for due, at in site.sql(query, since=since)]
        report_spread(f"Lateness, {label}", late, "50")
        daemon.stop()


def acknowledgements(site):
    selector = {"kind": "check.changed", "actions": ["changed"]}
    binding = site.binding("work", hostId="elsewhere", selector=selector, inputMapping={})
    payload = b'{"id":1,"sha":"a","state":"success","repository":{"full_name":"a/b"},'
    body = payload + KILOBYTE[1:]
    configure(site, [])
    site.env["ARCHON_WEBHOOK_SOURCES"] = str(write_sources(site.home, github_source(binding)))
    address = site.serve().address("webhooks")
    rates = {"/webhooks/sources/hub": [], "/hooks/hook": []}
    for turn in range(3):
        for path, measured in rates.items():
            deliveries = (github_delivery("status", body, f"{turn}-{n}") for n in range(2000))
            load = [request(path, body, each.headers) for each in deliveries]
            measured.append(post_all(address, load))
    sources, hooks = map(max, rates.values())
    report("Acknowledged at /hooks", hooks, "/s", "/webhooks/sources", sources, "1")


def tree(site):
    trigger = watch(site, "tree")
    for folder in (site.project / f"tree/{number}" for number in range(1000)):
        folder.mkdir()
        for number in range(100):
            (folder / f"{number}.txt").touch()
    daemon = start(site)
    with beside_deliveries("Nothing else", daemon):
        time.sleep(2)
    with beside_deliveries("First look at 100,000 files", daemon):
        configure(site, [trigger])
        until(lambda: number_of(site, "seen IS NOT NULL"), within=300)
    report_idle("100,000 files", daemon, 10)
    with beside_deliveries("One of them changes, with a debounce of 0.2 s", daemon):
        site.write("tree/7/7.txt", "changed")
        site.wait_for_runs(1)
    with beside_deliveries("All of them change", daemon):
        subprocess.run("find tree -type f -exec truncate -s 1 {} +", shell=True, cwd=site.project)
        stale = "SELECT 1 FROM watched_files WHERE version NOT LIKE '1:%' LIMIT 1"
        until(lambda: time.sleep(0.2) or not site.sql(stale), within=300)
    daemon.stop()
    fired = site.sql("SELECT fired FROM triggers WHERE binding = 'tree'")
    site.write("tree/7/7.txt", "changed again")
    with beside_deliveries("Finding one change after a restart", site.serve()):
        until(lambda: site.sql("SELECT fired FROM triggers WHERE binding = 'tree'") != fired)


def watches(site):
    daemon = start(site)
    with beside_deliveries("Starting 100 watch triggers", daemon):
        configure(site, [watch(site, f"w{number}") for number in range(100)])
        until(lambda: number_of(site, "seen IS NOT NULL") == 100)
    report_idle("100 watch triggers", daemon, 10)
    with beside_deliveries("All 100 fire and run", daemon):
        for number in range(100):
            site.write(f"w{number}/file", "")
        site.wait_for_runs(100)


def reload(site):
    daemon = start(site)
    triggers = schedules(site, next_year)
    with beside_deliveries("Loading 1,000 new triggers", daemon):
        configure(site, triggers)
        until(lambda: number_of(site, "due_at IS NOT NULL") == 1000)
    with beside_deliveries("`trigger set` on one of them", daemon):
        site.archon("trigger", "set", "s999", "--every", "1h")
    with beside_deliveries("`trigger status` of all", daemon):
        site.archon("trigger", "status")
    with beside_deliveries("Replacing all 1,000", daemon):
        configure(site, [each.replace("Europe/Berlin", "Asia/Tokyo") for each in triggers])
        site.archon("trigger", "reload")


def health(site, runs=1_000_000):
    """All of the history is one trigger's, which is the worst case for that trigger."""
    seconds = []
    for more in (100, runs):
        fill(site, runs=more)
        for table in ("receipts", "runs"):
            site.sql(f"UPDATE {table} SET source = :s RETURNING 1", s=f"trigger:{HOST}/s0")
        daemon = start(site, schedules(site, next_year))
        site.sql("UPDATE triggers SET fired = 1 RETURNING 1")
        ask = partial(operate, site, trigger_status, AskStatus(recent=1))
        seconds.append(min(timeit.repeat(ask, number=1, repeat=7)))
        report(f"Health of 1,000 triggers, {more:,} runs", 1000 * seconds[-1], "ms")
        daemon.stop()
    report("  ratio", seconds[1] / seconds[0], "x", target="1")


SECTIONS = {
    f.__name__: f for f in (idle, lateness, acknowledgements, tree, watches, reload, health)
}


def main(names=SECTIONS):
    for name in names:
        with scratch() as site:
            SECTIONS[name](site)


if __name__ == "__main__":
    main(sys.argv[1:] or SECTIONS)
