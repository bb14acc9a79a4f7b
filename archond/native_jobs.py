"""Commands that the system's own scheduler repeats: LaunchAgents, and systemd user timers."""

import os
import plistlib
import subprocess
import sys
from pathlib import Path

from archond.config.files import read_text, write_atomically
from archond.errors import ConfigError, Conflict
from archond.model.base import Record


class Job(Record, frozen=True):
    label: str
    argv: list[str]
    cwd: str
    home: str
    interval_seconds: int
    run_at_load: bool


class Launchd:
    def files(self, job: Job) -> dict[Path, str]:
        agent = {
            "Label": job.label,
            "ProgramArguments": job.argv,
            "WorkingDirectory": job.cwd,
            "EnvironmentVariables": {"ARCHON_HOME": job.home},
            "StartInterval": job.interval_seconds,
            "RunAtLoad": job.run_at_load,
            "AbandonProcessGroup": True,  # The runs that it starts go on after it.
        }
        return {self._path(job): plistlib.dumps(agent).decode()}

    def load(self, job: Job) -> None:
        if not self._is_loaded(job):
            _call("launchctl", "bootstrap", f"gui/{os.getuid()}", str(self._path(job)))

    def unload(self, job: Job) -> None:
        if self._is_loaded(job):
            _call("launchctl", "bootout", f"gui/{os.getuid()}/{job.label}")

    def _is_loaded(self, job: Job) -> bool:
        return _call("launchctl", "print", f"gui/{os.getuid()}/{job.label}", check=False)

    def _path(self, job: Job) -> Path:
        return Path.home() / "Library" / "LaunchAgents" / f"{job.label}.plist"


class Systemd:
    def files(self, job: Job) -> dict[Path, str]:
        program, *arguments = job.argv
        service = [
            "[Unit]",
            "Description=Fire an archon trigger",
            "[Service]",
            "Type=oneshot",
            "KillMode=process",  # The runs that it starts go on after it.
            f"WorkingDirectory={job.cwd.replace('%', '%%')}/",
            f"Environment={systemd_word(f'ARCHON_HOME={job.home}')}",
            # The colon turns off the expansion of `$`.
            f"ExecStart={' '.join(map(systemd_word, [f':{program}', *arguments]))}",
        ]
        timer = [
            "[Unit]",
            "Description=Repeat an archon trigger",
            "[Timer]",
            f"OnActiveSec={0 if job.run_at_load else job.interval_seconds}",
            f"OnUnitActiveSec={job.interval_seconds}",
            "AccuracySec=1",
            "[Install]",
            "WantedBy=timers.target",
        ]
        folder = Path(os.environ.get("XDG_CONFIG_HOME") or Path.home() / ".config", "systemd/user")
        return {
            folder / f"{job.label}.service": "\n".join([*service, ""]),
            folder / f"{job.label}.timer": "\n".join([*timer, ""]),
        }

    def load(self, job: Job) -> None:
        _call("systemctl", "--user", "enable", "--now", f"{job.label}.timer")

    def unload(self, job: Job) -> None:
        _call("systemctl", "--user", "disable", "--now", f"{job.label}.timer")


Scheduler = Launchd | Systemd


def system_scheduler() -> Scheduler:
    return Launchd() if sys.platform == "darwin" else Systemd()


def install(scheduler: Scheduler, job: Job) -> None:
    """Installing the same job again changes nothing. A failure leaves no new file."""
    if not all(text.isprintable() for text in (*job.argv, job.cwd, job.home)):
        raise ConfigError("A scheduled command's paths can't hold control characters")
    files = scheduler.files(job)
    if changed := [
        path for path, text in files.items() if path.exists() and read_text(path) != text
    ]:
        raise Conflict(f"{changed[0]} has other settings", hint="remove the schedule first")
    new = [path for path in files if not path.exists()]
    try:
        for path in new:
            path.parent.mkdir(parents=True, exist_ok=True)
            write_atomically(path, files[path])
        scheduler.load(job)
    except ConfigError:
        for path in new:
            path.unlink(missing_ok=True)
        raise


def remove(scheduler: Scheduler, job: Job) -> None:
    if installed := [path for path in scheduler.files(job) if path.exists()]:
        scheduler.unload(job)
    for path in installed:
        path.unlink()


def systemd_word(text: str) -> str:
    return '"' + text.replace("\\", "\\\\").replace('"', '\\"').replace("%", "%%") + '"'


def _call(*argv: str, check: bool = True) -> bool:
    hint = "or have cron run `archon trigger fire --config FILE`"
    try:
        done = subprocess.run(argv, capture_output=True, text=True, timeout=60, check=False)
    except (OSError, subprocess.TimeoutExpired) as error:
        raise ConfigError(f"Can't run {argv[0]}: {error}", hint=f"install it, {hint}") from error
    if check and done.returncode:
        message = f"`{' '.join(argv)}` failed: {done.stderr.strip()}"
        raise ConfigError(message, hint=f"try from a login session, {hint}")
    return done.returncode == 0
