"""The binary under a real systemd. `make test-systemd` runs this, in one guest."""

import json
from contextlib import closing

import pytest

from archond import __version__
from archond.system.service import WATCHDOG_SECONDS
from tests.platforms.guest import PATIENCE, Guest, Login
from tests.support.binary import NEXT_VERSION
from tests.support.counting import COUNT, assert_ran_once_with_whole_log
from tests.support.site import until

pytestmark = pytest.mark.timeout(3600)

TRIGGERS = {
    "count": f"--run '{COUNT}'",
    "detached": f"--run '{COUNT}' --detach",
    "greedy": f"--run 'echo 1000 > /proc/self/oom_score_adj; {COUNT}'",
}


class Account(Login):
    """One that has installed the binary, and its service."""

    def __init__(self, guest, name, *, port, system):
        super().__init__(guest, name)
        self.unit = f"archond-{name}" if system else "archond"
        self.scope = "--system" if system else "--user"
        self.systemctl = f"{'sudo ' if system else ''}systemctl {self.scope}"
        self.install = f"archon service install {'--system' if system else ''}"
        self.replace_binary(__version__)
        self.run("archon init")
        self.write(".archon/config.yaml", f"console: {{port: {port}}}".encode())
        for trigger, options in TRIGGERS.items():
            self.run(f"archon trigger set {trigger} {options} --every 365d --enable")
        self.run(self.install)

    def replace_binary(self, version):
        self.run(f"install -D /opt/archon-{version} bin/archon")

    def show(self, name):
        return self.run(f"systemctl {self.scope} show --value -p {name} {self.unit}").strip()

    def wait_for_service(self):
        until(lambda: self.show("ActiveState") == "active", within=PATIENCE)

    def fire(self, trigger):
        return self.json(f"archon trigger fire {trigger}")["bindings"][0]["disposition"]["runId"]

    def begin(self, trigger="count"):
        run_id = self.fire(trigger)
        self.wait_until(f"test -e {run_id}.starts")
        return run_id

    def ended(self, run_id):
        self.run(f"archon workflow wait {run_id}", check=False)
        return self.json(f"archon workflow get {run_id}")

    def finish(self, run_id):
        self.run(f"touch {run_id}.go")
        run = self.ended(run_id)
        assert run["status"] == "completed", run
        log = self.run(f"archon workflow logs {run_id}")
        assert_ran_once_with_whole_log(self.read, run_id, log)


@pytest.fixture(scope="module")
def guest(binary, next_binary, tmp_path_factory):
    with closing(Guest(tmp_path_factory.mktemp("guest"))) as guest:
        guest.wait_for_boot()
        for version, build in {__version__: binary, NEXT_VERSION: next_binary}.items():
            guest.root.write(f"/opt/archon-{version}", build.read_bytes())
        guest.root.run("chmod 755 /opt/archon-*")
        yield guest


@pytest.fixture(autouse=True)
def system_log(guest):
    """pytest shows it for a test that fails."""
    yield
    print(guest.root.run("journalctl --cursor-file=/root/cursor --merge --no-hostname"))


@pytest.fixture(scope="module")
def lingering(guest):
    guest.root.run("loginctl enable-linger lingering")
    return Account(guest, "lingering", port=3091, system=False)


@pytest.fixture(scope="module")
def sudoer(guest):
    return Account(guest, "sudoer", port=3092, system=True)


@pytest.fixture(params=["lingering", "sudoer"], ids=["user", "system"])
def account(request):
    return request.getfixturevalue(request.param)


def test_the_service_is_ready_and_runs_as_its_account(account):
    status = account.json("archon status")
    assert (account.show("Type"), account.show("ActiveState")) == ("notify", "active")
    assert account.show("StatusText") == f"Serving {status['listeners']['console']}"
    assert account.show("MainPID") == str(status["pid"])
    assert account.run(f"ps -o user:32= {status['pid']}").strip() == account.name
    assert "✓ service" in account.run("archon doctor")


def test_a_step_and_a_detached_run_outlive_systemctl_restart(account):
    runs, pid = [account.begin(), account.begin("detached")], account.show("MainPID")
    account.run(f"{account.systemctl} restart {account.unit}")
    assert account.show("MainPID") not in (pid, "0")
    for run_id in runs:
        account.finish(run_id)


def test_a_step_outlives_archon_restart(account):
    run_id, pid = account.begin(), account.show("MainPID")
    account.run("archon restart")
    account.wait_for_service()
    assert account.show("MainPID") == pid
    account.finish(run_id)


def test_a_restart_may_take_longer_than_the_watchdogs_period(lingering):
    slow = f"""#!/bin/sh
        [ "$*" = serve ] || exec /opt/archon-{__version__} "$@"
        sleep {WATCHDOG_SECONDS + 5}
        install /opt/archon-{__version__} "$0" && exec "$0" serve
    """
    pid = lingering.show("MainPID")
    lingering.run("rm bin/archon; install /dev/stdin bin/archon", stdin=slow.encode())
    lingering.run(f"/opt/archon-{__version__} restart")
    lingering.wait_for_service()
    assert lingering.show("MainPID") == pid
    until(lambda: lingering.show("WatchdogUSec") == "1min", within=PATIENCE)


def test_a_step_outlives_an_upgrade(account):
    run_id, pid = account.begin(), account.show("MainPID")
    account.replace_binary(NEXT_VERSION)
    account.run(account.install)
    account.wait_for_service()
    assert account.json("archon status")["version"] == NEXT_VERSION
    assert account.show("MainPID") == pid, "a new process would have closed the ports"
    account.finish(run_id)


def test_a_step_outlives_a_killed_daemon_which_systemd_starts_again(account):
    run_id, pid = account.begin(), account.show("MainPID")
    account.run(f"kill -KILL {pid}")
    until(lambda: account.show("MainPID") not in (pid, "0"), within=PATIENCE)
    account.wait_for_service()
    account.finish(run_id)


def test_archon_stop_leaves_it_stopped_and_the_step_running(account):
    run_id = account.begin()
    assert account.json("archon stop")["steps"] == 1
    until(lambda: account.show("ActiveState") not in ("active", "deactivating"), within=PATIENCE)
    # A unit that is going to be restarted waits in the state `auto-restart`.
    assert (account.show("SubState"), account.show("Result")) == ("dead", "success")
    account.run("archon restart")
    assert account.show("ActiveState") == "active"
    account.finish(run_id)


def test_a_step_and_the_service_outlive_a_logout(account):
    run_id, pid = account.begin(), account.show("MainPID")
    account.log_out()
    if account.scope == "--system":  # Its own manager ends a little after its last session.
        uid = f"$(id -u {account.name})"
        account.guest.root.wait_until(f"! systemctl --quiet is-active user@{uid}")
    assert account.show("MainPID") == pid
    account.finish(run_id)


def test_a_step_that_runs_out_of_memory_fails_alone(account):
    run_id, greedy, pid = account.begin(), account.begin("greedy"), account.show("MainPID")
    # The kernel picks its victim now. Really using up the memory would stall the guest for minutes.
    account.guest.root.run("echo f > /proc/sysrq-trigger")
    run = account.ended(greedy)
    assert run["status"] == "failed", run
    assert "owner_lost" not in run["metadata"]["error"]
    assert account.show("MainPID") == pid
    account.finish(run_id)


def test_a_native_timers_run_outlives_its_unit(lingering):
    """In a home of its own, which has no daemon."""

    def run(command):
        return lingering.run(f"export ARCHON_HOME=~/timed; {command}")

    workflow = {"name": "count", "description": "A test.", "nodes": [{"id": "a", "bash": COUNT}]}
    run("mkdir -p timer/.archon/workflows")
    lingering.write("timer/.archon/workflows/count.yaml", json.dumps(workflow).encode())
    launch = {"cwd": "/home/lingering/timer", "workflowName": "count", "inputs": {}}
    binding = {
        "bindingId": "count",
        "bindingRevision": None,
        "hostId": "guest",
        "runAsUserId": json.loads(run("archon trigger whoami --json"))["runAsUserId"],
        "resource": "timed",
        "overlap": "queue",
        "launch": launch | {"isolation": {"kind": "in-place"}},
    }
    schedule = {"intervalSeconds": 86_400, "runAtLoad": True}
    config = {"version": 1, "sourceInstanceId": "timer", "binding": binding, "schedule": schedule}
    lingering.write("timer.json", json.dumps(config).encode())

    run("archon trigger schedule install --config timer.json")
    lingering.wait_until("ls timer/*.starts")
    run_id = run("basename timer/*.starts .starts").strip()
    unit = run("basename .config/systemd/user/com.archon.trigger.*.service").strip()
    lingering.wait_until(f"systemctl --user is-active {unit} | grep -x inactive")
    last_fired = f"systemctl --user show -p LastTriggerUSec {unit.removesuffix('.service')}.timer"
    fired = run(last_fired)
    run("systemctl --user daemon-reload")

    run(f"touch timer/{run_id}.go; archon workflow wait {run_id}")
    assert json.loads(run(f"archon workflow get {run_id} --json"))["status"] == "completed"
    log = run(f"archon workflow logs {run_id}")
    assert_ran_once_with_whole_log(lambda name: lingering.read(f"timer/{name}"), run_id, log)
    assert run(last_fired) == fired, "the reload has fired it again"
    run("archon trigger schedule remove --config timer.json")
    assert "archon" not in run("systemctl --user list-timers")


@pytest.mark.parametrize(
    "reboot",
    ["systemctl reboot", "sync /home/*/*.starts; echo b > /proc/sysrq-trigger"],
    ids=["orderly", "reset"],
)
def test_a_reboot_loses_the_run_and_never_starts_it_again(guest, lingering, sudoer, reboot):
    runs = {account: account.begin() for account in (lingering, sudoer)}
    for account in runs:
        account.log_out()
    guest.reboot(reboot)
    # Both services start with nobody logged in.
    guest.root.wait_until("systemctl --user -M lingering@ --quiet is-active archond")
    for account, run_id in runs.items():
        account.wait_for_service()
        run = account.ended(run_id)
        assert run["status"] == "failed", run
        assert run["metadata"]["error"].startswith("owner_lost"), run
        account.finish(account.begin())
        assert account.read(f"{run_id}.starts") == "started\n"


def test_remove_leaves_no_unit_and_no_process(account):
    account.run("archon service remove")
    assert account.show("LoadState") == "not-found"
    account.wait_until(f"! pgrep -u {account.name} archon")
