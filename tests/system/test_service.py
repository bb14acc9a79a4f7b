"""No real manager is ever called: PATH holds stand-ins that note their arguments, and no more."""

import json
import os
import plistlib
import re
import socket
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path
from queue import SimpleQueue

import psutil
import pytest

from archond.config.home import Home
from archond.config.variables import read_env_file
from archond.system.service import STOPPED_ON_PURPOSE, LaunchdService, SystemdService
from archond.system.service_managers import START_SECONDS
from tests.support.programs import need
from tests.support.site import until

STAND_IN = """\
#!/bin/sh
echo "${0##*/} $*" >> "$HOME/calls"
case "${0##*/} $*" in
    "loginctl "*) echo "Linger=${LINGER:-no}" ;;
    "launchctl print "*) test -s "$HOME/loaded" ;;
    "launchctl bootstrap "*) echo yes > "$HOME/loaded" ;;
    "launchctl bootout "*) : > "$HOME/loaded" ;;
    *"=MainPID "*) [ ! -e "$HOME/pid" ] || { read -r pid < "$HOME/pid"; echo "$pid"; } ;;
    *"=RestartPreventExitStatus "*) echo "$PREVENTS" ;;
    *"=ActiveState "*) echo activating ;;
    *" restart "*) [ -z "$REFUSE" ] || { echo "Job failed" >&2; exit 1; } ;;
esac
"""
on_linux = pytest.mark.skipif(sys.platform != "linux", reason="systemd is for Linux")


@pytest.fixture
def tools(site):
    folder = site.folder / "my tools 100%n ${X}"
    for name in ("systemctl", "loginctl", "launchctl", "sudo", "tee", "chmod", "rm"):
        site.write(folder / name, STAND_IN).chmod(0o755)
    site.home = site.folder / 'a b 100%n $HOME "q'
    site.env |= {"PATH": str(folder), "ARCHON_HOME": str(site.home)}
    return folder


def calls(site):
    return (site.folder / "calls").read_text().splitlines()


@on_linux
@pytest.mark.parametrize("scope", ["--user", "--system"])
def test_systemd_reads_the_unit_as_it_was_meant(site, tools, scope):
    unit = site.json("service", "install", "--dry-run", *[scope] * (scope == "--system"))
    assert not Path(unit["file"]).exists()
    copy = site.write(Path(unit["file"]).name, unit["text"])

    def verify(level):
        return subprocess.run(
            [need("systemd-analyze"), scope, "verify", copy],
            env={"XDG_RUNTIME_DIR": str(site.folder), "SYSTEMD_LOG_LEVEL": level},
            capture_output=True,
            text=True,
            check=True,
        )

    assert copy.name not in verify("warning").stderr
    read = [line.strip() for line in verify("debug").stdout.splitlines()]
    assert {
        "Type: notify",
        "NotifyAccess: main",
        "KillMode: process",
        "OOMPolicy: continue",
        f"WorkingDirectory: {site.home}",
        f"Environment: ARCHON_HOME={site.home}",
        f"Environment: PATH={tools}:/usr/local/bin:/usr/bin:/bin",
    } <= set(read)
    assert ("User: tester" in read) == (scope == "--system")


@on_linux
def test_installing_keeps_this_shells_secrets_in_an_owner_only_file(site, tools):
    assert "archon init" in site.fails("service", "install")
    site.archon("trigger", "set", "hook", "--run", ":", "--credential-env", "KEY")
    site.write(site.home / ".env", "# mine\nSLACK_BOT_TOKEN=kept").chmod(0o644)
    shell = {"KEY": 'new "line"\n\\old', "SLACK_BOT_TOKEN": "other", "UNRELATED": "x"}
    done = site.archon("service", "install", env=shell)

    (unit,) = site.folder.glob(".config/systemd/user/archond-*.service")
    assert "line" not in unit.read_text().replace("online", "") + done.stdout
    assert (site.home / ".env").stat().st_mode & 0o777 == 0o600
    assert read_env_file(site.home / ".env") == {
        "SLACK_BOT_TOKEN": "kept",
        "ARCHON_WEBHOOK_PORT": "0",
        "KEY": shell["KEY"],
    }
    assert calls(site)[:3] == [
        "systemctl --user daemon-reload",
        f"systemctl --user enable {unit.name}",
        f"systemctl --user restart {unit.name}",
    ]
    assert "loginctl enable-linger tester" in done.stderr
    assert "linger" not in site.archon("service", "install", env={"LINGER": "yes"}).stderr
    assert "its daemon is not running" in site.archon("doctor", check=False).stdout
    assert "serves this home" in site.fails("service", "install", "--system")

    site.archon("service", "remove")
    assert f"systemctl --user disable --now {unit.name}" in calls(site)
    assert not unit.exists()
    assert "No service" in site.fails("service", "remove")


@on_linux
def test_a_service_that_does_not_start_is_taken_back(site, tools):
    site.archon("init")
    assert "journalctl --user-unit" in site.fails("service", "install", env={"REFUSE": "1"})
    assert not list(site.folder.glob(".config/systemd/user/*"))

    unit = Path(site.json("service", "install")["file"])
    before = unit.read_text()
    assert "Job failed" in site.fails("service", "install", env={"REFUSE": "1", "PORT": "1"})
    assert unit.read_text() == before


def test_it_is_not_installed_beside_a_running_daemon(site, tools):
    site.archon("init")
    site.serve(host=None)
    assert "already serves" in site.fails("service", "install")


def serve_as_the_service(site, **env):
    unit = Path(site.json("service", "install")["file"])
    daemon = site.serve(host=None, env=env)
    (site.folder / "pid").write_text(f"{daemon.process.pid}\n")
    (site.folder / "calls").write_text("")
    return unit, daemon


def orders(site):
    """What the manager was told to do, apart from reading its files."""
    verbs = [call.split()[2] for call in calls(site) if call.startswith("systemctl")]
    return [verb for verb in verbs if verb in ("restart", "stop")]


@on_linux
def test_installing_again_has_the_daemon_restart_itself_with_the_units_variables(site, tools):
    site.archon("init")
    unit, daemon = serve_as_the_service(site, HOST="127.0.0.1")
    site.archon("service", "install", env={"PATH": f"{tools}:/new/tools"})
    variables = psutil.Process(daemon.process.pid).environ()
    assert ("/new/tools" in variables["PATH"], "HOST" in variables) == (True, False)

    before = unit.read_text()
    site.write(site.home / ".env", "ARCHON_WEBHOOK_SOURCES=/missing.json")
    assert "stays as it is" in site.fails("service", "install")
    assert (unit.read_text(), orders(site)) == (before, [])
    assert len(daemon.events("daemon_replaced")) == 1


@on_linux
def test_a_daemon_without_these_operations_is_left_to_the_manager(site, tools):
    site.archon("init")
    lacking = (
        "from archond.operations import base; import archond.operations.admin.lifetime;"
        "del base._DECLARED['daemon.restart']"
    )
    folder = site.write("older/sitecustomize.py", lacking).parent
    serve_as_the_service(site, PYTHONPATH=str(folder))
    assert "archon service install" in site.fails("restart")
    site.archon("service", "install")
    assert orders(site) == ["restart"]


@on_linux
@pytest.mark.parametrize("unit_is_new", [True, False])
def test_a_stop_is_not_undone_by_the_manager(site, tools, unit_is_new):
    site.archon("init")
    unit, daemon = serve_as_the_service(site)
    assert f"\nRestartPreventExitStatus={STOPPED_ON_PURPOSE}\n" in unit.read_text()
    site.archon("stop", env={"PREVENTS": str(STOPPED_ON_PURPOSE) if unit_is_new else ""})
    expected = (STOPPED_ON_PURPOSE, []) if unit_is_new else (0, ["stop"])
    assert (daemon.process.wait(60), orders(site)) == expected


@pytest.fixture
def here(site, tools, monkeypatch):
    for name in ("PATH", "HOME", "USER"):
        monkeypatch.setenv(name, site.env[name])
    monkeypatch.delenv("LOGNAME", raising=False)
    return Home(site.folder / ".archon")


def test_only_the_managers_commands_go_through_sudo(site, here, monkeypatch):
    monkeypatch.setattr(os, "geteuid", lambda: 1000)
    SystemdService(here, system=True).install("text")
    assert calls(site) == [
        "sudo tee /etc/systemd/system/archond-tester.service",
        "sudo chmod 644 /etc/systemd/system/archond-tester.service",
        "sudo systemctl --system daemon-reload",
        "sudo systemctl --system enable archond-tester.service",
        "sudo systemctl --system restart archond-tester.service",
    ]


def test_a_launch_agent_is_loaded_replaced_and_removed(site, here):
    service = LaunchdService(here, system=False)
    for program in ("/old/archon", "/a <b> & c/archon"):
        service.install(service.text([program, "serve"], {"PATH": "/opt/bin"}))
    path = site.folder / "Library/LaunchAgents/com.archon.daemon.plist"
    job = plistlib.loads(path.read_bytes())
    assert job["ProgramArguments"] == ["/a <b> & c/archon", "serve"]
    assert job["EnvironmentVariables"] == {"PATH": "/opt/bin"}
    assert job["KeepAlive"] and job["AbandonProcessGroup"] and "UserName" not in job

    service.remove()
    load = f"launchctl bootstrap gui/{os.getuid()} {path}"
    unload = f"launchctl bootout gui/{os.getuid()}/com.archon.daemon"
    assert [call for call in calls(site) if " print " not in call] == [load, unload] * 2
    assert not path.exists()


@contextmanager
def notifications(name):
    """Read all the time, as systemd does: the socket holds only ten messages."""
    messages = SimpleQueue()
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as manager, ThreadPoolExecutor() as pool:
        manager.bind(name.replace("@", "\0"))

        def read():
            while message := manager.recv(4096):
                messages.put(message)

        pool.submit(read)
        try:
            yield lambda: messages.get(timeout=60)
        finally:
            manager.shutdown(socket.SHUT_RD)


@on_linux
@pytest.mark.parametrize("abstract", [False, True])
def test_the_daemon_reports_to_systemd_and_no_step_can(site, abstract, monkeypatch):
    monkeypatch.chdir(site.project)  # A socket's path must be short.
    name = f"@archond-test-{os.getpid()}" if abstract else "notify"
    with notifications(name) as receive:
        daemon = site.serve(env={"NOTIFY_SOCKET": name, "WATCHDOG_USEC": "900000"})
        assert receive().startswith(b"READY=1\nSTATUS=Serving http://127.0.0.1:")
        assert receive() == b"WATCHDOG_USEC=900000"
        assert receive().startswith(b"WATCHDOG=1\n")

        site.archon("restart")
        while not (message := receive()).startswith(b"RELOADING=1\nMONOTONIC_USEC="):
            assert message.startswith(b"WATCHDOG=1")
        periods = []
        while not (message := receive()).startswith(b"READY=1"):
            periods += re.findall(rb"WATCHDOG_USEC=(\d+)", message)
        assert int(periods[-1]) == START_SECONDS * 1_000_000
        assert receive() == b"WATCHDOG_USEC=900000"
        assert receive().startswith(b"WATCHDOG=1\n")

        site.workflow("show", "nodes: [{id: a, bash: env}]")
        run = site.wait_for(site.fire("show")["runId"], "completed")
        assert "NOTIFY_SOCKET" not in json.dumps(run)
        assert "ARCHON_HOME" in json.dumps(run)

        site.workflow("hold", "nodes: [{id: a, bash: 'touch began; sleep 600'}]")
        site.fire("hold")
        until((site.project / "began").exists)
        daemon.process.terminate()
        while (message := receive()) != b"STOPPING=1":
            assert message.startswith(b"WATCHDOG=1")
