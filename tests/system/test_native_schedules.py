import json
import os
import plistlib
import shlex
import subprocess
from pathlib import Path

import pytest
from msgspec.structs import replace

from archond.errors import ConfigError, Conflict
from archond.system.native_schedules import Launchd, ScheduledCommand, Systemd, install, remove
from tests.support.programs import need

AWKWARD = "a b 100%n $HOME ${X}"


@pytest.fixture
def job(tmp_path, monkeypatch):
    """With stand-ins for launchctl and systemctl, which note how they are called."""
    (folder := tmp_path / AWKWARD).mkdir()
    (tools := tmp_path / "bin").mkdir()
    script = f'#!/bin/sh\necho "$@" >> {tmp_path}/calls\n[ "$1" != print ] && [ -z "$REFUSE" ]\n'
    for program in (tools / "launchctl", tools / "systemctl", folder / "archon"):
        program.write_text(script)
        program.chmod(0o755)
    monkeypatch.setenv("PATH", f"{tools}:{os.environ['PATH']}")
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.delenv("XDG_CONFIG_HOME", raising=False)
    argv = [str(folder / "archon"), "trigger", "fire", "--config", f'{folder}/"q\\.json']
    return ScheduledCommand(
        "com.archon.trigger.abc", argv, str(folder), str(folder), 1800, run_at_load=False
    )


def test_a_launch_agent_holds_the_command_and_no_other_variable(job, tmp_path):
    install(Launchd(), job)
    path = tmp_path / "Library/LaunchAgents/com.archon.trigger.abc.plist"
    assert plistlib.loads(path.read_bytes()) == {
        "Label": job.label,
        "ProgramArguments": job.argv,
        "WorkingDirectory": job.cwd,
        "EnvironmentVariables": {"ARCHON_HOME": job.home},
        "StartInterval": 1800,
        "RunAtLoad": False,
        "AbandonProcessGroup": True,
    }
    assert f"bootstrap gui/{os.getuid()} {path}" in (tmp_path / "calls").read_text()
    remove(Launchd(), job)
    assert not path.exists()


def test_systemd_reads_awkward_paths_back_unchanged(job, tmp_path):
    install(Systemd(), job)
    units = sorted(Systemd().files(job))
    verified = subprocess.run(
        [need("systemd-analyze"), "--user", "verify", *units],
        env=os.environ | {"XDG_RUNTIME_DIR": str(tmp_path), "SYSTEMD_LOG_LEVEL": "debug"},
        capture_output=True,
        text=True,
        check=True,
    )
    assert f"WorkingDirectory: {job.cwd}\n" in verified.stdout
    assert f"Environment: ARCHON_HOME={job.home}\n" in verified.stdout
    assert "KillMode: process" in verified.stdout
    (line,) = [line for line in verified.stdout.splitlines() if "Command Line:" in line]
    words = f"printf '%s\\n' {line.partition(': ')[2]}"
    assert subprocess.check_output(["sh", "-c", words], text=True).splitlines() == job.argv


def test_a_job_is_changed_only_by_removing_it(job, tmp_path):
    install(Systemd(), job)
    install(Systemd(), job)
    with pytest.raises(Conflict, match="remove the schedule first"):
        install(Systemd(), replace(job, interval_seconds=60))
    remove(Systemd(), job)
    assert f"--user disable --now {job.label}.timer" in (tmp_path / "calls").read_text()
    install(Systemd(), replace(job, interval_seconds=60))


def test_a_job_that_the_system_refuses_leaves_no_file_or_link(job, tmp_path, monkeypatch):
    """With no manager to reach, `--root` has the real systemctl make the link and no more."""
    units = tmp_path / "etc/systemd/user"
    monkeypatch.setenv("XDG_CONFIG_HOME", str(tmp_path / "etc"))
    real = Path(need("systemd-analyze")).with_name("systemctl")
    enable = f"{real} --root {tmp_path} --global enable $4"
    (tmp_path / "bin/systemctl").write_text(f"#!/bin/sh\n[ $2 = enable ] && {enable}\nexit 1\n")
    with pytest.raises(ConfigError, match=r"(?s)systemctl --user enable.*Created symlink"):
        install(Systemd(), job)
    assert [path for path in units.rglob("*") if not path.is_dir()] == []


def test_a_long_interval_is_kept_however_often_the_machine_boots(site, job, tmp_path):
    """A boot only starts the ticks anew, and they go by the stamp."""
    site.workflow("job", "nodes: [{id: a, bash: ':'}]")
    config = site.fire_file("job")
    weekly = {"schedule": {"intervalSeconds": 7 * 86_400, "runAtLoad": False}}
    config.write_text(json.dumps(json.loads(config.read_text()) | weekly))
    site.env |= {"PATH": f"{tmp_path}/bin:{site.env['PATH']}", "XDG_CONFIG_HOME": str(tmp_path)}
    site.archon("trigger", "schedule", "install", "--config", config)
    service, timer = (each.read_text() for each in sorted(tmp_path.glob("systemd/user/com.*")))
    assert "OnActiveSec=900\nOnUnitActiveSec=900\n" in timer
    argv = shlex.split(service.partition("ExecStart=")[2].replace(":", "", 1))
    (stamp,) = site.home.glob("run/schedule-*")

    def fired_after(days):
        os.utime(stamp, (0, stamp.stat().st_mtime - days * 86_400))
        subprocess.run(argv, env=site.env, check=True)
        return len(site.sql("SELECT 1 FROM receipts"))

    assert [fired_after(days) for days in (6, 1, 1, -30)] == [0, 1, 1, 2]
    site.wait_for_runs(2)
