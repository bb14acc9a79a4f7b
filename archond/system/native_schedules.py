"""Commands that the system's own scheduler repeats: LaunchAgents, and systemd user timers.

Both count an interval from when they load the job, and not while the machine sleeps. So a weekly
job on a machine that boots each day would never run. A long interval is therefore cut into *ticks*.
Each runs the command only if the whole interval has passed since the time on a file, its *stamp*.
"""

import math
import sys
from contextlib import suppress
from functools import partial
from pathlib import Path

from msgspec.structs import replace

from archond.config.files import read_text, write_atomically
from archond.errors import ConfigError, Conflict
from archond.model.base import Record
from archond.system import service_managers

LONGEST_TICK_SECONDS = 15 * 60

_call = partial(
    service_managers.call,
    hint="try from a login session, or have cron run `archon trigger fire --config FILE`",
)


class ScheduledCommand(Record, frozen=True):
    label: str
    argv: list[str]
    cwd: str
    home: str
    interval_seconds: int
    run_at_load: bool
    stamp: Path | None = None


def in_ticks(job: ScheduledCommand, tick: list[str], stamp: Path) -> ScheduledCommand:
    """`tick` starts the command that calls `take_turn`. A job that runs at load needs none."""
    seconds = job.interval_seconds
    if job.run_at_load or seconds <= LONGEST_TICK_SECONDS:
        return job
    argv = [*tick, str(stamp), str(seconds), "--", *job.argv]
    return replace(job, argv=argv, interval_seconds=_tick_of(seconds), stamp=stamp)


def take_turn(stamp: Path, seconds: int, now: float) -> bool:
    """Whether this is the tick that is nearest to the end of the interval, or a later one."""
    with suppress(FileNotFoundError):
        if 0 <= now - stamp.stat().st_mtime < seconds - _tick_of(seconds) / 2:
            return False
    stamp.touch()
    return True


def _tick_of(seconds: int) -> int:
    return round(seconds / math.ceil(seconds / LONGEST_TICK_SECONDS))


class Launchd:
    def files(self, job: ScheduledCommand) -> dict[Path, str]:
        agent = {
            "Label": job.label,
            "ProgramArguments": job.argv,
            "WorkingDirectory": job.cwd,
            "EnvironmentVariables": {"ARCHON_HOME": job.home},
            "StartInterval": job.interval_seconds,
            "RunAtLoad": job.run_at_load,
            "AbandonProcessGroup": True,  # The runs that it starts go on after it.
        }
        import plistlib

        return {service_managers.launch_agent(job.label): plistlib.dumps(agent).decode()}

    def links(self, job: ScheduledCommand) -> list[Path]:
        return []

    def load(self, job: ScheduledCommand) -> None:
        domain = service_managers.login_domain()
        if not service_managers.is_loaded(domain, job.label):
            _call("launchctl", "bootstrap", domain, str(service_managers.launch_agent(job.label)))

    def unload(self, job: ScheduledCommand) -> None:
        if service_managers.is_loaded(service_managers.login_domain(), job.label):
            _call("launchctl", "bootout", f"{service_managers.login_domain()}/{job.label}")


class Systemd:
    def files(self, job: ScheduledCommand) -> dict[Path, str]:
        service = [
            "[Unit]",
            "Description=Fire an archon trigger",
            "[Service]",
            "Type=oneshot",
            "KillMode=process",  # The runs that it starts go on after it.
            service_managers.working_directory(job.cwd),
            service_managers.environment("ARCHON_HOME", job.home),
            service_managers.exec_start(job.argv),
        ]
        timer = [
            "[Unit]",
            "Description=Repeat an archon trigger",
            "[Timer]",
            # OnActiveSec=0 would fire again at each `daemon-reload`. A past time fires once.
            "OnStartupSec=0" if job.run_at_load else f"OnActiveSec={job.interval_seconds}",
            f"OnUnitActiveSec={job.interval_seconds}",
            "AccuracySec=1",
            "[Install]",
            "WantedBy=timers.target",
        ]
        folder = service_managers.user_units()
        return {
            folder / f"{job.label}.service": "\n".join([*service, ""]),
            folder / f"{job.label}.timer": "\n".join([*timer, ""]),
        }

    def links(self, job: ScheduledCommand) -> list[Path]:
        """`enable --now` makes this before it starts the timer, and leaves it if that fails."""
        return [service_managers.user_units() / "timers.target.wants" / f"{job.label}.timer"]

    def load(self, job: ScheduledCommand) -> None:
        _call("systemctl", "--user", "enable", "--now", f"{job.label}.timer")

    def unload(self, job: ScheduledCommand) -> None:
        _call("systemctl", "--user", "disable", "--now", f"{job.label}.timer")


Scheduler = Launchd | Systemd


def system_scheduler() -> Scheduler:
    return Launchd() if sys.platform == "darwin" else Systemd()


def install(scheduler: Scheduler, job: ScheduledCommand) -> None:
    """Installing the same job again changes nothing. A failure leaves no new file or link."""
    service_managers.check_printable([*job.argv, job.cwd, job.home])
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
        if new and job.stamp:
            job.stamp.touch()
        scheduler.load(job)
    except BaseException:
        if new:
            with suppress(ConfigError):
                scheduler.unload(job)
            _delete([*new, *scheduler.links(job)])
        raise


def remove(scheduler: Scheduler, job: ScheduledCommand) -> None:
    if installed := [path for path in scheduler.files(job) if path.exists()]:
        scheduler.unload(job)
    _delete([*installed, *scheduler.links(job)])


def _delete(paths: list[Path]) -> None:
    for path in paths:
        path.unlink(missing_ok=True)
