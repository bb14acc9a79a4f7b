"""Many schedules, large watches and reloads, each beside a steady trickle of deliveries.

python -m tests.benchmarks.triggers [idle] [lateness] [acknowledgements] [tree] [watches] [reload]
"""

import http.client
import re
import subprocess
import sys
import tempfile
import threading
import time
from contextlib import closing, contextmanager
from itertools import count
from pathlib import Path

import psutil

from archond import clock
from tests.support.site import Site, until
from tests.support.sources import github_delivery, github_source, write_sources

BODY = b'{"padding": "' + b"x" * 1000 + b'"}'
HEADERS = github_delivery("push", BODY).headers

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


def spread(seconds):
    ranked = sorted(seconds)
    middle, tail, worst = (
        ranked[int(share * (len(ranked) - 1))] * 1000 for share in (0.5, 0.99, 1)
    )
    return f"median {middle:.1f} ms, p99 {tail:.1f} ms, worst {worst:.0f} ms"


def report_idle(label, daemon, seconds=20):
    process = psutil.Process(daemon.process.pid)
    time.sleep(3)
    before = sum(process.cpu_times()[:2])
    time.sleep(seconds)
    share = (sum(process.cpu_times()[:2]) - before) / seconds
    memory = process.memory_info().rss / 2**20
    print(f"{label}: idle CPU {share:.2%}, {memory:.0f} MB, {process.num_threads()} threads")


@contextmanager
def beside_deliveries(label, daemon):
    """Time a block, and the deliveries that are sent one by one while it lasts."""
    connection = http.client.HTTPConnection(daemon.address("webhooks").removeprefix("http://"))
    done, waits = threading.Event(), []

    def trickle():
        for number in count():
            began = time.monotonic()
            headers = HEADERS | {"x-github-delivery": f"{label} {number}"}
            connection.request("POST", "/hooks/hook", BODY, headers)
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
    print(f"{label}: {took:.2f} s; deliveries meanwhile: {spread(waits)}")


def idle(site):
    daemon = start(site)
    report_idle("No schedule", daemon)
    configure(site, schedules(site, next_year))
    until(lambda: number_of(site, "due_at IS NOT NULL") == 1000)
    report_idle("1,000 schedules", daemon)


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
        time.sleep(20)
        query = "SELECT occurred_at, received_at FROM receipts WHERE occurred_at > :since"
        late = [clock.seconds(at) - clock.seconds(due) for due, at in site.sql(query, since=since)]
        print(f"1,000 schedules, {label}: {len(late)} firings late by {spread(late)}")
        daemon.stop()


def acknowledgements(site):
    selector = {"kind": "check.changed", "actions": ["changed"]}
    binding = site.binding("work", hostId="elsewhere", selector=selector, inputMapping={})
    payload = b'{"id":1,"sha":"a","state":"success","repository":{"full_name":"a/b"},'
    delivery = github_delivery("status", payload + BODY[1:])
    configure(site, [])
    site.env["ARCHON_WEBHOOK_SOURCES"] = str(write_sources(site.home, github_source(binding)))
    address = site.serve().address("webhooks")
    headers = "".join(f'wrk.headers["{k}"] = "{v}"\n' for k, v in delivery.headers.items())
    rates = {"/webhooks/sources/hub": [], "/hooks/hook": []}
    for turn in range(3):
        script = site.write(
            "load.lua",
            f"wrk.method, wrk.body, n = 'POST', '{delivery.body.decode()}', 0\n{headers}"
            f"function request() n = n + 1; wrk.headers['x-github-delivery'] = '{turn}-' .. n\n"
            "return wrk.format() end",
        )
        for path, measured in rates.items():
            load = ["wrk", "-t1", "-c32", "-d3s", "-s", script, address + path]
            output = subprocess.check_output(load, text=True)
            assert "Non-2xx" not in output, output
            measured.append(float(re.search(r"Requests/sec: +(\S+)", output)[1]))
    sources, hooks = map(max, rates.values())
    print(f"Acknowledged at /hooks: {hooks:.0f}/s, {hooks / sources:.2f} of /webhooks/sources")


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


if __name__ == "__main__":
    sections = {f.__name__: f for f in (idle, lateness, acknowledgements, tree, watches, reload)}
    for name in sys.argv[1:] or sections:
        with tempfile.TemporaryDirectory() as folder, closing(Site(Path(folder))) as site:
            sections[name](site)
