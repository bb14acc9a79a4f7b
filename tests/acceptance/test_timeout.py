"""A binding's `timeout`, through the real command."""

import time

from archond import clock
from tests.support.site import until
from tests.support.triggers import LOG, define, ran, status

DAILY = ("--every", "1d")


def fire(site, name):
    return site.json("trigger", "fire", name)["bindings"][0]["requestId"]


def use_workflow(site, name, nodes, *options):
    site.workflow(name, f"mutates_checkout: false\nnodes: {nodes}")
    site.archon("trigger", "set", name, "--workflow", name, *DAILY, *options, "--enable")


def sleepers(site):
    return site.processes("sleep", having="sleep 900")


def until_past_its_deadline(site, run_id):
    ((deadline,),) = site.sql("SELECT deadline FROM runs WHERE id = :id", id=run_id)
    until(lambda: time.time() > clock.seconds(deadline) + 0.2)


def test_it_stops_everything_and_each_try_has_its_own_time(any_site):
    site = any_site
    hangs = f"{LOG}; echo waiting for the lock; setsid sleep 900 & sleep 900; touch went-on"
    retry = ("--retries", 1, "--retry-delay", "100ms")
    define(site, "hangs", *DAILY, "--timeout", "2s", *retry, run=hangs)
    site.workflow("inner", "mutates_checkout: false\nnodes: [{id: a, bash: sleep 900}]")
    use_workflow(site, "outer", "[{id: a, workflow: inner}]", "--timeout", "2s")
    waits = "[{id: a, bash: 'false', retry: {max_attempts: 3, delay_ms: 60000, on_error: all}}]"
    use_workflow(site, "waits", waits, "--timeout", "1s")
    site.serve(host=None)

    for run_id in [fire(site, name) for name in ("hangs", "outer", "waits")]:
        run = site.wait_for(run_id, "failed")
        assert "Timed out: it took longer than its timeout of" in str(run)
        assert '"workflow_error"' in site.archon("workflow", "logs", run_id).stdout
    assert status(site, "hangs")["lastError"].endswith("Its output ends: waiting for the lock")
    assert ran(site) == ["ran", "ran"]
    assert not sleepers(site) and not (site.project / "went-on").exists()
    assert site.sql("SELECT DISTINCT error FROM steps") == [("timed out",)]
    assert site.sql("SELECT count(*) FROM runs WHERE error LIKE 'Timed out%'") == [(4,)]


def test_a_pause_is_not_counted_and_what_came_before_it_is(site):
    nodes = """[{id: a, bash: sleep 1}, {id: ask, depends_on: [a], approval: {message: 'Go?'}},
        {id: b, depends_on: [ask], bash: 'true'}]"""
    use_workflow(site, "asks", nodes, "--timeout", "1h")
    site.serve(host=None)
    run_id = fire(site, "asks")
    site.wait_for(run_id, "paused")

    ((deadline, left),) = site.sql("SELECT deadline, seconds_left FROM runs")
    assert deadline is None and 3500 < left < 3599
    site.archon("workflow", "approve", run_id)
    site.wait_for(run_id, "completed")


def test_with_no_daemon_it_holds_and_goes_by_when_the_steps_ended(site):
    hangs = """[{id: a, bash: 'nohup sleep 900 >/dev/null 2>&1 &'},
        {id: b, depends_on: [a], bash: 'echo b >> ran; sleep 900'}]"""
    quick = """[{id: a, bash: 'echo a >> ran; until [ -e go ]; do sleep 0.02; done'},
        {id: b, depends_on: [a], bash: 'true'}]"""
    use_workflow(site, "hangs", hangs, "--timeout", "6s")
    use_workflow(site, "quick", quick, "--timeout", "6s")
    daemon = site.serve(host=None)
    firing = [site.spawn("trigger", "fire", name) for name in ("hangs", "quick")]
    ran(site, 2)
    daemon.kill()
    site.write("go", "")
    for each in firing:
        each.communicate()
    ids = dict(site.sql("SELECT workflow_name, id FROM runs"))

    until_past_its_deadline(site, ids["quick"])
    until(lambda: not sleepers(site), what="the keeper to stop the run")
    site.serve(host=None)
    assert "Timed out" in str(site.wait_for(ids["hangs"], "failed"))
    site.wait_for(ids["quick"], "completed")
    assert sorted(ran(site)) == ["a", "b"]
