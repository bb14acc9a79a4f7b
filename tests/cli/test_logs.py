"""`archon logs` and `archon trigger fire --follow`."""

import re
from subprocess import PIPE

from tests.support.console import GATE, Console
from tests.support.site import HOST, until
from tests.support.triggers import define

DAILY = ("--every", "1d")
WAIT = "until [ -e {} ]; do sleep 0.02; done"


def follow(site, name):
    return site.spawn("trigger", "fire", name, "--follow", stderr=PIPE)


def read_until(stream, wanted):
    text = ""
    while wanted not in text:
        text += (more := stream.read(1))
        assert more, text
    return text


def test_logs_gives_the_latest_run_the_latest_failure_or_all_within_a_time(any_site):
    site = any_site
    define(site, "job", *DAILY, run="echo . >> n; n=$(wc -l < n); echo run $n; [ $n != 2 ]")
    assert "job has no run on record" in site.fails("logs", "job")
    assert "job" in site.fails("logs", "jbo")
    fired = [site.archon("trigger", "fire", "job", "-f", check=False) for _ in range(3)]
    assert [(each.returncode, each.stdout) for each in fired] == [
        (0, "run 1\n"),
        (1, "run 2\n"),
        (0, "run 3\n"),
    ]

    assert site.archon("logs", "job").stdout == "run 3\n"
    failed = site.archon("logs", "job", "--failed")
    assert failed.stdout == "run 2\n" and "exited with code 1" in failed.stderr
    assert site.archon("logs", "job", "--since", "1d").stdout == "run 1\nrun 2\nrun 3\n"
    site.sql(
        "UPDATE runs SET started_at = '2020-01-01T00:00:00.000Z'"
        " WHERE status = 'failed' RETURNING id"
    )
    assert "no failed run in the last 1d" in site.fails("logs", "job", "--since", "1d", "--failed")
    assert "not a duration" in site.fails("logs", "job", "--since", "yesterday")
    assert "its steps are run" in site.fails("logs", "job", "--step", "build")


def test_a_follower_sees_every_line_past_the_limit_and_across_a_restart(site):
    lines = "".join(f"{n}\n" for n in range(1, 600_001))
    bursts = f"for n in 0 1 2 3 4 5; do seq ${{n}}00001 $((n + 1))00000; {WAIT.format('$n')}; done"
    define(site, "job", *DAILY, run=f"{bursts}; printf 'Go on? '; {WAIT.format('go')}; exit 3")
    daemon = site.serve(host=None)
    follower, seen = follow(site, "job"), ""
    for n in range(6):
        seen += "".join(follower.stdout.readline() for _ in range(100_000))
        if n == 3:
            daemon.kill()
            site.serve(host=None)
        site.write(str(n), "")
    assert seen == lines
    read_until(follower.stdout, "Go on? ")
    site.write("go", "")
    assert follower.wait(60) == 1

    kept = site.archon("logs", "job")
    omitted = sum(
        int(n.replace(",", "")) for n in re.findall(r"([\d,]+) bytes omitted", kept.stderr)
    )
    assert kept.stderr.endswith(" … Go on?\n")
    assert omitted > 0 and omitted + len(kept.stdout) == len(f"{lines}Go on? \n")
    assert kept.stdout.startswith(lines[: 2**20]) and kept.stdout.endswith(
        f"{lines[-(10**6) :]}Go on? \n"
    )


def test_fire_follows_a_request_that_waits_is_coalesced_skipped_or_retried(site):
    blocks = f"echo working; {WAIT.format('go')}"
    define(site, "joins", *DAILY, "--overlap", "coalesce", run=blocks)
    define(site, "skips", *DAILY, "--overlap", "skip", run=blocks)
    shaky = "echo try; [ -e tried ] || { touch tried; exit 1; }"
    define(site, "shaky", *DAILY, "--retries", 1, "--retry-delay", "100ms", run=shaky)
    site.serve(host=None)

    running = [follow(site, "joins"), follow(site, "skips")]
    for each in running:
        assert each.stdout.readline() == "working\n"
    assert "skipped: overlap is skip" in site.fails("trigger", "fire", "skips", "-f", "-q")
    waiting = follow(site, "joins")
    read_until(waiting.stderr, "queued: ")
    joined = follow(site, "joins")
    read_until(joined.stderr, "coalesced: it joined")
    site.write("go", "")
    assert [each.wait(60) for each in (*running, waiting, joined)] == [0] * 4
    assert waiting.stdout.read() == joined.stdout.read() == "working\n"
    assert site.archon("trigger", "fire", "shaky", "-f").stdout == "try\ntry\n"


def test_a_workflow_is_followed_through_its_child_s_gate_and_read_by_step_over_rest(site):
    site.workflow("gate", GATE)
    nodes = r"""[{id: a, bash: "printf 'one\\e[2J'"}, {id: b, workflow: gate, depends_on: [a]}]"""
    site.workflow("outer", f"nodes: {nodes}")
    site.archon("init", "--host", HOST)
    site.archon("trigger", "set", "job", "--workflow", "outer", *DAILY, "--enable")
    console = Console(site)
    follower = follow(site, "job")
    read_until(follower.stderr, "-- paused: ")
    ((child,),) = until(lambda: site.sql("SELECT id FROM runs WHERE question IS NOT NULL"))
    with console.admin.stream("GET", "/api/triggers/job/logs?follow=true") as streamed:
        site.archon("workflow", "approve", child)
        lines = list(streamed.iter_lines())
    assert lines[-3:] == ["-- step b/ship", "shipped", "-- completed"]
    assert (follower.wait(60), follower.stdout.read()) == (0, "one\\x1b[2J\nshipped\n")
    assert site.archon("logs", "job", "--step", "b").stdout == "shipped\n"
    assert "shipped" not in console.admin.get("/api/triggers/job/logs?step=a").text
    assert console.admin.get("/api/triggers/job/logs?failed=true").status_code == 404
    assert console.stranger.get("/api/triggers/job/logs").status_code == 401
