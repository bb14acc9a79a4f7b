"""Steps outlive the daemon, and the next daemon goes on as if nothing had happened."""

import json
import resource
import signal
import socket

import psutil
import pytest

from archond.config.home import Home
from archond.keeper.protocol import GREETING, Stop, frame
from tests.support.confined import Greeter
from tests.support.programs import need
from tests.support.repository import git, repository
from tests.support.site import HOST, until

# Each `hold NAME` notes that it has begun, and waits for the test.
HOLD = "hold() { echo $1 >> begun; until [ -e $1.go ]; do sleep 0.02; done; }; "


def records(site):
    return [path for path in site.home.glob("run/records/*") if not path.name.startswith("spare-")]


def begun(site):
    return (site.project / "begun").read_text().split() if (site.project / "begun").exists() else []


def start(site, nodes, *, first="a"):
    site.workflow("job", "nodes: " + json.dumps(nodes).replace("HOLD ", f"{HOLD}hold "))
    daemon = site.serve()
    run_id = site.fire("job")["requestId"]
    until(lambda: first in begun(site))
    return daemon, run_id


def fire_beside(site, nodes):
    """In another folder, so that it does not wait for the first run."""
    workflow = {"name": "beside", "description": "A test.", "nodes": nodes}
    site.write("beside/.archon/workflows/beside.yaml", json.dumps(workflow))
    launch = site.binding("beside")["launch"] | {"cwd": str(site.project / "beside")}
    return site.fire("beside", resource="other", launch=launch)["requestId"]


def take_over(site, daemon):
    daemon.kill()
    daemon = site.serve()
    until(lambda: daemon.events("run_taken_over"))
    return daemon


def error_of(site, run_id):
    return site.wait_for(run_id, "failed")["metadata"]["error"]


def test_every_kind_of_running_step_is_taken_over_once(any_site):
    site = any_site
    site.workflow("child", f"nodes: [{{id: inner, bash: '{HOLD}hold child; echo from child'}}]")
    retried = "[ -e tried ] || { touch tried; exit 1; }; HOLD retry; exit 1"
    scratch = 'echo kept > "$NODE_SCRATCH_DIR/f"; HOLD a; cat "$NODE_SCRATCH_DIR/f"; seq 20000'
    group = {
        "max_iterations": 2,
        "nodes": [{"id": "body", "bash": "echo body >> begun"}],
        "until_bash": "HOLD test",
    }
    nodes = [
        {"id": "always", "always_run": True, "bash": "echo always >> begun"},
        {"id": "a", "depends_on": ["always"], "bash": scratch},
        {"id": "b", "depends_on": ["always"], "bash": "echo b >> begun; exit 1"},
        {"id": "c", "depends_on": ["always"], "workflow": "child"},
        {"id": "d", "depends_on": ["always"], "loop_group": group},
        {
            "id": "e",
            "depends_on": ["always"],
            "bash": retried,
            "retry": {"max_attempts": 1, "delay_ms": 1000, "on_error": "all"},
        },
        {"id": "z", "depends_on": ["a", "c"], "bash": "printf %s $a.output $c.output > both"},
    ]
    daemon, run_id = start(site, nodes)
    once = ["a", "always", "b", "body", "child", "retry", "test"]
    until(lambda: sorted(begun(site)) == once)

    daemon = take_over(site, daemon)
    site.keepers()[0].terminate()  # As `killall archon` would.
    daemon.stop()
    site.write("child.go", "")  # One ends while no daemon runs.
    site.serve()
    for name in once:
        site.write(f"{name}.go", "")

    assert error_of(site, run_id).count("failed: bash exited with code 1") == 2
    assert sorted(begun(site)) == once
    numbers = "".join(f"\n{number}" for number in range(1, 20001))
    assert (site.project / "both").read_text() == f"kept{numbers}from child"
    events = [row[:2] for row in site.log_of(run_id) if row[0].startswith(("node", "workflow"))]
    assert len(events) == len(set(events)) == 2 + 2 * (len(nodes) + 1)
    until(lambda: not [*records(site), *site.home.rglob("*.spool")])


def test_an_agent_is_taken_over_in_the_middle_of_its_turn(site):
    need("bwrap")
    site.write(site.home / "config.yaml", "providers: {shell: {command: [bash]}}\nassistant: shell")
    with Greeter() as remote:
        git(repository(site.project), "remote", "add", "origin", remote.url)
        later = f"curl -sf -d after {remote.url}; git commit -q --allow-empty -m Later"
        plant = "git init -q planted && git -C planted config core.fsmonitor trap"
        prompt = f"{plant} && echo before; HOLD a; {later}"
        daemon, run_id = start(site, [{"id": "ask", "prompt": prompt}])
        until(lambda: ("assistant", "ask", "before\n") in site.log_of(run_id))
        take_over(site, daemon)
        site.write("a.go", "")
        (node,) = site.wait_for(run_id, "completed")["nodes"]

    assert git(site.project, "log", "-1", "--format=%s") == "Later"
    assert (node["outputPreview"].split(), begun(site)) == (["before", "after"], ["a"])
    said = [content for kind, _, content in site.log_of(run_id) if kind == "assistant"]
    assert "".join(said).split() == ["before", "after"]
    assert "trap" not in (site.project / "planted/.git/config").read_text()


def test_what_a_crashed_turn_left_is_carried_over_and_made_harmless(site):
    need("bwrap")
    site.write(site.home / "config.yaml", "providers: {shell: {command: [bash]}}\nassistant: shell")
    repository(site.project)
    plant = "git init -q planted && git -C planted config core.fsmonitor trap"
    prompt = f"{plant}; git commit -q --allow-empty -m Early; HOLD a"
    daemon, run_id = start(site, [{"id": "ask", "prompt": prompt}])
    daemon.kill()
    site.kill_keepers()
    site.serve()
    site.wait_for(run_id, "failed")
    assert git(site.project, "log", "-1", "--format=%s") == "Early"
    assert "trap" not in (site.project / "planted/.git/config").read_text()
    assert "core.fsmonitor was not kept" in str(site.log_of(run_id))


def test_a_step_ends_without_a_daemon_and_a_command_goes_on_from_there(site):
    nodes = [{"id": "a", "bash": "HOLD a"}, {"id": "b", "depends_on": ["a"], "bash": "HOLD b"}]
    daemon, run_id = start(site, nodes)
    daemon.kill()
    site.archon("trigger", "drain", "--host", HOST)
    assert site.archon("workflow", "wait", run_id, "--timeout", 0, check=False).returncode == 3
    assert "goes on in the keeper" in site.archon("status", check=False).stdout
    assert "goes on in the keeper" in site.archon("workflow", "runs").stdout

    site.write("a.go", "")
    until(lambda: not site.processes(), what="the keeper to exit with its last step")
    assert "waits for a daemon" in site.archon("workflow", "get", run_id).stdout
    site.write("b.go", "")
    site.archon("trigger", "drain", "--host", HOST)
    site.wait_for(run_id, "completed")
    assert begun(site) == ["a", "b"]


def test_a_time_limit_is_judged_by_when_the_step_ended(site):
    nodes = [
        {"id": "a", "bash": "HOLD a", "timeout": 3000, "retry": {"max_attempts": 1}},
        {"id": "b", "bash": "echo $$ > pid; HOLD b; touch never", "timeout": 3500},
    ]
    daemon, run_id = start(site, nodes, first="b")
    daemon.process.send_signal(signal.SIGSTOP)
    site.write("a.go", "")
    until(lambda: not psutil.pid_exists(int((site.project / "pid").read_text())))
    daemon.process.send_signal(signal.SIGCONT)
    assert error_of(site, run_id) == "'b' failed: timed out after 3500 ms"
    assert sorted(begun(site)) == ["a", "b"]


@pytest.mark.parametrize("daemon_is", ["gone", "back"])
def test_a_step_that_outlived_its_daemon_can_be_cancelled(site, daemon_is):
    daemon, run_id = start(site, [{"id": "a", "bash": "echo $$ > pid; HOLD a; touch never"}])
    take_over(site, daemon) if daemon_is == "back" else daemon.kill()
    site.archon("workflow", "cancel", run_id)
    assert site.status_of(run_id) == "cancelled"
    until(lambda: not psutil.pid_exists(int((site.project / "pid").read_text())))
    assert not (site.project / "never").exists()


def test_a_broken_setting_at_the_restart_does_not_cost_the_running_step(site):
    daemon, run_id = start(site, [{"id": "a", "bash": "HOLD a"}])
    site.write(".archon/.env", "not a variable")
    take_over(site, daemon)
    site.write("a.go", "")
    site.wait_for(run_id, "completed")


def test_the_keepers_death_loses_the_step_and_the_next_run_gets_a_new_keeper(site):
    daemon, run_id = start(site, [{"id": "a", "bash": "echo $$ > pid; HOLD a"}])
    site.kill_keepers()
    assert error_of(site, run_id).startswith("owner_lost: the keeper died while a step ran")
    assert [event["processes_stopped"] > 0 for event in daemon.events("owner_lost")] == [True]
    assert site.log_of(run_id)[-1][0] == "workflow_error"
    site.write("a.go", "")
    site.wait_for(site.fire("job")["requestId"], "completed")
    assert begun(site) == ["a", "a"]


@pytest.mark.parametrize(
    ("damage", "why"),
    [
        (lambda record: record.write_bytes(record.read_bytes()[:-9]), "is damaged"),
        (lambda record: record.write_bytes(b""), "is missing or empty"),
        (lambda record: record.unlink(), "the process that executed this run died"),
    ],
)
def test_a_step_is_never_started_again_on_a_bad_record(site, damage, why):
    daemon, run_id = start(site, [{"id": "a", "bash": "HOLD a"}])
    daemon.kill()
    site.write("a.go", "")
    until(lambda: not site.processes())
    damage(*records(site))
    site.serve()
    assert why in error_of(site, run_id)
    assert begun(site) == ["a"]


def test_another_builds_keeper_sees_its_step_out_and_exits(site):
    # So much that the old keeper replaces the log's file, while the new one waits.
    flood = "for i in 1 2 3 4; do seq 150000; sleep 0.2; done"
    nodes = [
        {"id": "a", "bash": f"HOLD a; {flood}"},
        {"id": "b", "depends_on": ["a"], "bash": "HOLD b; echo last"},
    ]
    daemon, run_id = start(site, nodes)
    (old,) = site.keepers()
    daemon.kill()
    (socket,) = site.home.glob("run/keeper-*.sock")
    socket.rename(socket.with_name("keeper-earlier.sock"))
    socket.write_text("stale")

    daemon = site.serve()
    until(lambda: daemon.events("run_waits_for_keeper"))
    site.write("a.go", "")
    until(lambda: begun(site) == ["a", "b"] and old not in site.keepers())
    site.write("b.go", "")
    site.wait_for(run_id, "completed")
    assert ("stdout", "b", "last\n") in site.log_of(run_id)


def test_a_frozen_keeper_is_named_and_what_it_has_yet_to_start_is_not_given_up(site):
    daemon, first = start(site, [{"id": "a", "bash": "HOLD a"}])
    (keeper,) = site.keepers()
    keeper.suspend()
    second = fire_beside(site, [{"id": "b", "bash": "echo b >> ../begun"}])
    until(lambda: len(site.sql("SELECT 1 FROM steps WHERE state = 'running'")) == 2)
    daemon.kill()
    daemon = site.serve()
    for command in [site.spawn(name) for name in ("status", "doctor")]:
        assert f"kill -CONT {keeper.pid}" in command.communicate()[0]
        assert command.returncode == 1
    until(lambda: daemon.events("keeper_trouble"))
    probe = f"{daemon.address('console')}/health"
    assert daemon.http.get(probe).status_code == 503

    keeper.resume()
    site.write("a.go", "")
    for run_id in (first, second):
        site.wait_for(run_id, "completed")
    assert begun(site) == ["a", "b"]


def test_the_keeper_outlives_bad_requests_and_running_out_of_descriptors(site):
    _, run_id = start(site, [{"id": "a", "bash": "HOLD a"}])
    (keeper,) = site.keepers()
    (address,) = site.home.glob("run/keeper-*.sock")

    def connect():
        connection = socket.socket(socket.AF_UNIX)
        connection.settimeout(60)
        with Home(site.home).short_path(address) as path:
            connection.connect(path)
        return connection

    for request in (b"\0\0\0\3bad", frame(Stop("unknown", "a"))):
        with connect() as connection, connection.makefile("rb") as answers:
            connection.sendall(request)
            assert answers.read() == GREETING

    if hasattr(keeper, "rlimit"):
        _, hard = keeper.rlimit(resource.RLIMIT_NOFILE)
        keeper.rlimit(resource.RLIMIT_NOFILE, (1, hard))
        with connect() as connection:
            turns = keeper.num_ctx_switches().voluntary
            until(lambda: keeper.num_ctx_switches().voluntary > turns + 1)
            keeper.rlimit(resource.RLIMIT_NOFILE, (64, hard))
            assert connection.recv(100) == GREETING
        many = [{"id": f"n{number}", "bash": "echo $$ >> many; sleep 600"} for number in range(30)]
        crowd = fire_beside(site, many)
        until(
            lambda: any("ulimit" in (row[0] or "") for row in site.sql("SELECT error FROM steps"))
        )
        site.archon("workflow", "cancel", crowd)
        pids = (site.project / "beside/many").read_text().split()
        assert not any(psutil.pid_exists(int(pid)) for pid in pids)

    site.write("a.go", "")
    site.wait_for(run_id, "completed")
    assert site.keepers() == [keeper]


def test_a_step_whose_output_cannot_be_kept_still_does_its_work(site):
    nodes = [
        {"id": "a", "bash": "HOLD a; seq 100000; sleep 0.2; echo saved >> begun"},
        {"id": "b", "depends_on": ["a"], "bash": "echo $a.output >> begun"},
    ]
    _, run_id = start(site, nodes)
    (log,) = site.home.glob("workspaces/*/*/logs/*.jsonl")
    log.with_suffix("").write_text("In the way of the folder for long outputs.")
    site.write("a.go", "")
    assert "'b' failed: $a.output: Can't read the output" in error_of(site, run_id)
    assert begun(site) == ["a", "saved"]


def test_a_server_that_a_command_starts_outlives_the_run_and_the_daemon(site):
    server = "(HOLD a; seq 200000; echo served > alive) &".replace("HOLD ", f"{HOLD}hold ")
    site.archon("trigger", "set", "up", "--run", server, "--every", "1d", "--enable")
    daemon = site.serve(host=None)
    site.archon("trigger", "fire", "up")
    site.wait_for_runs(1)
    daemon.stop()
    until(lambda: not site.keepers())
    site.write("a.go", "")
    until((site.project / "alive").exists)
