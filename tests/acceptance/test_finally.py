"""A binding's `finally`, through the real command."""

import signal

import psutil

from archond.system.owners import pid_of
from tests.support.site import HOST, until
from tests.support.triggers import define, ran, status

DAILY = ("--every", "1d")
NOTE = 'echo "finally $INPUTS.n $ARCHON_STATUS" >> ran'
HELD = 'echo "began $INPUTS_N" >> ran; until [ -e go ]; do sleep 0.02; done; echo ended >> ran'
GATE = "inputs: {n: {}}\nnodes: [{id: ask, approval: {message: 'Go?'}}]"


def fire(site, name, n):
    inputs = ("--inputs", "/dev/stdin")
    fired = site.json("trigger", "fire", name, *inputs, stdin=f'{{"n": "{n}"}}', check=False)
    return fired["bindings"][0]["requestId"]


def why(site, request_id):
    return site.json("trigger", "inspect", request_id)["explanation"]


def until_none_is_owed(site):
    until(lambda: not site.sql("SELECT id FROM finally_commands"), what="each finally to end")


def define_gate(site, name, *options):
    site.workflow(name, GATE)
    site.archon("trigger", "set", name, "--workflow", name, *DAILY, *options, "--enable")


def test_it_runs_once_after_each_kind_of_ending(any_site):
    site = any_site
    job = "case $INPUTS_N in bad) exit 1;; slow) sleep 900;; esac"
    retry = ("--retries", 1, "--retry-delay", "100ms", "--timeout", "2s")
    address = f'{NOTE}; echo "at $ARCHON_RUN_URL in $PWD with $A"'
    env = ("--binding-setting", 'env={"A": "b"}')
    define(site, "job", *DAILY, *retry, *env, "--overlap=queue", "--finally", address, run=job)
    define_gate(site, "gate", "--overlap", "latest", "--finally", NOTE)
    daemon = site.serve(host=None)

    good, *_ = (fire(site, "job", n) for n in ("good", "bad", "slow"))
    site.wait_for(fire(site, "gate", "old"), "paused")
    site.wait_for(refused := fire(site, "gate", "refused"), "paused")
    site.archon("workflow", "reject", refused)
    (site.project / ".archon/workflows/gate.yaml").unlink()
    fire(site, "gate", "broken")

    ran(site, 6)
    until_none_is_owed(site)
    assert sorted(ran(site)) == [
        "finally bad failed",
        "finally broken failed",
        "finally good completed",
        "finally old cancelled",
        "finally refused cancelled",
        "finally slow failed",
    ]
    log = site.archon("workflow", "logs", good, "--format", "text").stdout
    assert f"finally | at {daemon.address('console')}/runs/{good} in {site.project} with b" in log
    assert log.count("job completed") == 1
    assert len(list(site.home.glob("workspaces/*/*/logs/*.jsonl"))) == 5


def test_it_comes_after_the_run_at_work_and_before_the_next(site):
    slow = f"sleep 0.2; {NOTE}"
    define(site, "job", *DAILY, "--overlap", "latest", "--finally", slow, run=HELD)
    site.serve(host=None)
    first, replaced, withdrawn = (fire(site, "job", n) for n in "abc")
    site.archon("trigger", "withdraw", withdrawn)
    fire(site, "job", "d")
    assert "its `finally` waits for its turn" in why(site, replaced)

    site.archon("workflow", "cancel", first)
    site.write("go", "")
    cancelled = [f"finally {n} cancelled" for n in "bca"]
    assert ran(site, 7) == ["began a", *cancelled, "began d", "ended", "finally d completed"]


def test_one_that_fails_or_hangs_is_reported_and_changes_no_outcome(site):
    cleanup = "case $INPUTS_N in bad) echo no lock >&2; exit 3;; slow) sleep 900;; esac"
    server = "sleep 800 >/dev/null 2>&1 & echo $! >> ran"
    define(site, "job", *DAILY, "--finally", cleanup, "--finally-timeout", "2s", run=server)
    site.serve(host=None)

    for n, error in (("bad", "no lock"), ("slow", "timed out")):
        site.wait_for(run_id := fire(site, "job", n), "completed")
        until_none_is_owed(site)
        assert "its run is completed; its `finally` failed" in why(site, run_id)
        assert any(error in alert for (alert,) in site.sql("SELECT alert FROM alerts"))
        view = status(site, "job")
        assert view["status"] != "active" and error in str(view)
    assert all(psutil.Process(int(pid)).status() == "sleeping" for pid in ran(site))

    site.wait_for(fire(site, "job", "good"), "completed")
    until_none_is_owed(site)
    assert status(site, "job")["status"] == "active"


def test_it_outlives_its_daemon_and_is_not_repeated_when_its_keeper_dies(site):
    define(site, "job", *DAILY, "--finally", HELD, run="true")
    daemon = site.serve(host=None)
    first = fire(site, "job", "a")
    ran(site, 1)
    second = fire(site, "job", "b")
    assert f"the `finally` of run {first} goes first" in why(site, second)
    for how in (signal.SIGKILL, signal.SIGTERM):
        daemon.stop(how)
        daemon = site.serve(host=None)
    stopping = site.spawn("stop", "--steps", "wait")
    until(lambda: daemon.events("daemon_stopping"))
    assert site.json("status")["stopping"]
    site.write("go", "")
    stopping.communicate()
    assert ran(site) == ["began a", "ended"] and not site.sql("SELECT id FROM finally_commands")
    site.serve(host=None)
    assert ran(site, 4) == ["began a", "ended", "began b", "ended"]

    until_none_is_owed(site)
    (site.project / "go").unlink()
    third = fire(site, "job", "c")
    ran(site, 5)
    (keeper,) = site.keepers()
    keeper.kill()
    until_none_is_owed(site)
    assert "is not repeated: the keeper died" in why(site, third)
    assert ran(site)[4:] == ["began c"]
    until(lambda: not site.processes("bash"))


def test_it_needs_no_daemon(site):
    define_gate(site, "gate", "--overlap", "latest", "--finally", NOTE)
    site.wait_for(fire(site, "gate", "old"), "paused")
    site.wait_for(newer := fire(site, "gate", "newer"), "paused")
    assert ran(site) == ["finally old cancelled"]
    site.archon("workflow", "approve", newer)
    assert ran(site, 2)[1] == "finally newer completed"

    file = site.fire_file("absent", **{"finally": f"echo {HOST} $ARCHON_STATUS >> ran"})
    site.fails("trigger", "fire", "--config", file)
    assert ran(site, 3)[2] == f"{HOST} failed"
    until_none_is_owed(site)
    assert len(ran(site)) == 3


def test_a_killed_process_of_its_own_is_reported_by_the_next_drain(site):
    define(site, "job", *DAILY, "--finally", HELD, run="true")
    run_id = fire(site, "job", "a")
    ran(site, 1)
    ((owner, host),) = site.sql("SELECT owner, host FROM finally_commands")
    (runner := psutil.Process(pid_of(owner))).kill()
    until(lambda: runner not in site.processes())

    site.archon("trigger", "drain", "--host", host)
    until_none_is_owed(site)
    assert "is not repeated" in why(site, run_id) and ran(site) == ["began a"]


def test_a_follower_sees_each_try_and_then_the_finally_and_its_failure(site):
    retry = ("--retries", 1, "--retry-delay", "100ms")
    late = "sleep 0.5; echo tidied; exit 4"
    define(site, "job", *DAILY, *retry, "--finally", late, run="echo try; ! mkdir once")
    site.serve(host=None)
    followed = site.archon("trigger", "fire", "job", "--follow")
    assert followed.stdout.startswith("try\ntry\n") and followed.stdout.endswith("tidied\n")
    assert "-- it failed, and was tried again at" in followed.stderr
    assert followed.stderr.endswith("failed: bash exited with code 4: tidied\n-- completed\n")
