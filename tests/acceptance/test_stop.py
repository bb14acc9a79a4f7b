"""`archon stop` and the signals, and what the next start makes of them."""

import json
import os
import resource
import signal
import socket
import subprocess
from contextlib import ExitStack
from urllib.parse import urlsplit

import pytest

from archond.config.home import Home
from archond.system import control_socket
from archond.system.log_output import ROTATE_AT_BYTES
from tests.support.site import ARCHON, HOST, signed, until
from tests.support.stopping import begin, steps


def test_sigterm_leaves_a_step_running_and_the_next_daemon_goes_on(any_site):
    site = any_site
    daemon, run_id = begin(site)
    assert daemon.deliver().status_code == 200
    assert daemon.stop() == 0
    assert daemon.events("daemon_stopped")[0]["steps_going_on"] == 1
    assert [event for event in daemon.events() if event["level"] == "error"] == []

    site.write("go", "")
    site.serve()
    assert site.wait_for_runs(2)[0] == run_id
    assert steps(site) == ["first", "second", "first", "second"]


def test_a_shutdown_that_reaches_the_step_first_is_no_failure_of_the_step(site):
    daemon, run_id = begin(site, onCrash="resume")
    (keeper,) = site.keepers()
    (step,) = keeper.children()
    step.terminate()
    until(lambda: not step.is_running())
    keeper.suspend()  # So that its wait can't end, however slow this test is.
    daemon.stop()
    keeper.kill()
    site.write("go", "")
    site.serve()
    site.wait_for(run_id, "completed")
    assert steps(site) == ["first", "first", "second"]


def test_a_step_that_something_else_terminates_fails(site):
    _, run_id = begin(site)
    site.keepers()[0].children()[0].terminate()
    assert "SIGTERM" in site.wait_for(run_id, "failed")["metadata"]["error"]


def test_the_command_says_how_many_steps_go_on(site):
    assert "No daemon" in site.archon("stop").stdout
    daemon, run_id = begin(site)
    assert "adopt: 1 step." in site.archon("stop").stdout
    assert (daemon.process.wait(60), site.status_of(run_id)) == (0, "running")


def test_waiting_starts_nothing_and_still_records_deliveries(site):
    daemon, run_id = begin(site)
    stop = site.spawn("stop", "--steps", "wait")
    assert "Waiting for 1 step" in stop.stdout.readline()
    assert daemon.deliver().status_code == 200
    assert site.json("status")["stopping"]
    assert "is stopping" in site.fails("restart")

    site.write("go", "")
    assert (stop.wait(60), daemon.process.wait(60)) == (0, 0)
    assert (site.status_of(run_id), steps(site)) == ("paused", ["first"])
    site.serve()
    assert site.wait_for_runs(2)[0] == run_id
    assert steps(site) == ["first", "second", "first", "second"]


def test_a_signal_ends_the_wait(site):
    daemon, run_id = begin(site)
    stop = site.spawn("stop", "--steps", "wait")
    stop.stdout.readline()
    assert (daemon.stop(signal.SIGINT), stop.wait(60)) == (0, 0)
    assert site.status_of(run_id) == "running"


def test_cancelling_leaves_no_process(site):
    _, run_id = begin(site)
    assert site.json("stop", "--steps", "cancel")["steps"] == 1
    assert (site.status_of(run_id), steps(site)) == ("cancelled", ["first"])
    until(lambda: not site.processes())


def test_steps_that_an_earlier_stop_left_can_be_cancelled(site):
    _, run_id = begin(site)
    site.archon("stop")
    assert "adopt: 1 step." in site.archon("stop").stdout
    assert site.json("stop", "--steps", "cancel") == {"pid": None, "steps": 1}
    assert (site.status_of(run_id), steps(site)) == ("cancelled", ["first"])
    until(lambda: not site.processes())


def test_steps_that_an_earlier_stop_left_can_be_waited_for(site):
    _, run_id = begin(site)
    site.archon("stop")
    stop = site.spawn("stop", "--steps", "wait")
    assert "Waiting for 1 step" in stop.stdout.readline()
    site.write("go", "")
    assert stop.wait(60) == 0
    assert site.json("stop")["steps"] is None
    site.serve()
    site.wait_for(run_id, "completed")
    assert steps(site) == ["first", "second"]


@pytest.mark.parametrize("how", ["wait", "cancel"])
def test_a_detached_run_is_not_the_daemons(site, how):
    _, run_id = begin(site, detach=True)
    assert site.json("stop", "--steps", how)["steps"] == 0
    site.write("go", "")
    site.wait_for(run_id, "completed")
    assert steps(site) == ["first", "second"]


def test_a_command_that_waits_in_the_daemon_does_not_hold_it(site):
    daemon, run_id = begin(site, detach=True)
    site.signal_owner(run_id, signal.SIGSTOP)
    cancel = site.spawn("workflow", "cancel", run_id)
    until(lambda: site.sql("SELECT cancel_requested_at FROM runs")[0][0])
    assert daemon.stop() == 0
    assert "did not answer" in cancel.communicate()[0]
    assert daemon.events("actor_failed") == []


def test_a_delivery_that_has_begun_is_answered(site):
    slow = "import actors.listeners.http as h; h.FINISH_SECONDS = 60"
    site.env["PYTHONPATH"] = str(site.write("slow/sitecustomize.py", slow).parent)
    daemon, _ = begin(site)
    headers = signed(b"{}") | {"Host": "a", "Content-Length": 2, "Expect": "100-continue"}
    head = "".join(f"{name}: {value}\r\n" for name, value in headers.items())
    with socket.create_connection(("127.0.0.1", urlsplit(daemon.address("webhooks")).port)) as raw:
        raw.sendall(f"POST /webhooks/sources/orders HTTP/1.1\r\n{head}\r\n".encode())
        assert raw.recv(4096).startswith(b"HTTP/1.1 100")
        daemon.process.terminate()
        until(lambda: "webhooks" not in site.json("status")["listeners"])
        raw.sendall(b"{}")
        assert raw.recv(4096).startswith(b"HTTP/1.1 200")
    assert daemon.process.wait(60) == 0


def serve_through(site, *prefix, **options):
    env = site.env | {"ARCHON_TRIGGER_HOST": HOST}
    process = subprocess.Popen([*prefix, ARCHON, "serve"], cwd=site.project, env=env, **options)
    until(lambda: control_socket.connect(Home(site.home)))
    return process


def test_under_nohup_a_hangup_is_ignored_also_after_a_restart(site):
    process = serve_through(site, "nohup", stdout=subprocess.DEVNULL)
    for _ in range(2):
        process.send_signal(signal.SIGHUP)
        assert site.json("restart")["pid"] == process.pid


def test_idle_connections_leave_descriptors_for_runs(site):
    site.workflow("noop", "nodes: [{id: a, bash: 'true'}]")
    site.source(site.binding("noop"))
    serve_through(site, "sh", "-c", 'ulimit -n 256; exec "$@"', "-", stdout=subprocess.DEVNULL)
    listeners = until(lambda: len(found := site.json("status")["listeners"]) == 3 and found)
    assert resource.getrlimit(resource.RLIMIT_NOFILE)[0] > 700
    with ExitStack() as idle:
        for name in ("webhooks", "console") * 300:
            address = ("127.0.0.1", urlsplit(listeners[name]).port)
            idle.enter_context(socket.create_connection(address))
        site.wait_for(site.fire("noop")["runId"], "completed")
        assert len(site.sql("SELECT id FROM runs")) == 1


def test_output_that_nobody_reads_holds_up_nothing(site):
    reading, writing = os.pipe()
    os.set_blocking(writing, False)
    with pytest.raises(BlockingIOError):
        while True:
            os.write(writing, b"\n" * 4096)
    os.set_blocking(writing, True)
    process = serve_through(site, stdout=writing, stderr=writing)
    site.workflow("noop", "nodes: [{id: a, bash: 'true'}]")
    site.wait_for(site.fire("noop")["runId"], "completed")
    process.terminate()
    assert process.wait(60) == 0
    os.close(reading)
    os.close(writing)


def test_the_log_that_launchd_opens_is_rotated(site):
    path = site.write(site.home / "logs/daemon.log", "")
    os.truncate(path, ROTATE_AT_BYTES)
    with path.open("a") as log:
        process = serve_through(site, stdout=log, stderr=log)
    site.archon("restart")
    process.terminate()
    process.wait(60)
    events = [json.loads(line)["event"] for line in path.read_text().splitlines()]
    assert (events.count("listening"), events[-1]) == (4, "daemon_stopped")
    assert path.with_name("daemon.log.1").stat().st_size == ROTATE_AT_BYTES
