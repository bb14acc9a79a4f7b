"""The daemon as a service: a systemd unit or a launchd job, for one user or for the machine."""

import getpass
import os
import re
import sys
import time
from abc import ABC, abstractmethod
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from archond.config.files import read_text, write_atomically
from archond.config.home import Home
from archond.errors import ArchonError, ConfigError
from archond.model.values import digest
from archond.system import service_managers

STOP_SECONDS = 45
"""It needs a second or two. Version 0.1.0, which an upgrade may stop, gives its steps 30."""
STOPPED_ON_PURPOSE = 150
"""An exit status from the range that systemd.exec(5) leaves to applications."""
WATCHDOG_SECONDS = 60


class Service(ABC):
    def __init__(self, home: Home, *, system: bool) -> None:
        self.home = home
        self.system = system
        self.user = getpass.getuser()
        # A machine has one namespace for the services of all accounts, and all homes.
        is_usual = home.path == Path.home() / ".archon"
        mark = (self.user if system else "") if is_usual else digest(str(home.path))[:8]
        self.suffix = f"-{mark}" if mark else ""

    @property
    @abstractmethod
    def path(self) -> Path: ...

    @property
    @abstractmethod
    def logs(self) -> str:
        """The command that shows the daemon's log."""

    @abstractmethod
    def text(self, argv: list[str], variables: dict[str, str]) -> str: ...

    @abstractmethod
    def restart(self) -> None:
        """Start what the file says, now and at each boot or login."""

    @abstractmethod
    def stop(self) -> None:
        """Before its file is deleted."""

    @abstractmethod
    def halt(self) -> None:
        """Stop it until the next boot or login."""

    @abstractmethod
    def pid(self) -> int | None:
        """Of the daemon that the manager runs, if it runs one."""

    @abstractmethod
    def reread(self, *, changed: bool) -> bool:
        """Have the manager take up the file, and say whether it could with the daemon running."""

    def status_that_stops(self) -> int | None:
        """An exit status after which the manager leaves the daemon stopped. It needs no sudo."""
        return None

    def stops_at_logout(self) -> str | None:
        """How to keep the service running after logout, or None if it already does."""
        return None

    def install(self, text: str, upgrade: Callable[[bool], bool] = lambda _: False) -> None:
        """Write the service and start it. If it does not start, put back what was there.

        `upgrade` is told whether a running daemon may restart itself, and says whether one did. If
        it raises, the daemon is left alone.
        """
        before = read_text(self.path) if self.path.exists() else None
        self._write(text)
        if before is not None:
            try:
                if upgrade(self.reread(changed=text != before)):
                    return
            except ArchonError:
                self._write(before)
                with suppress(ConfigError):
                    self.reread(changed=True)
                raise
        try:
            self.restart()
        except ConfigError:
            if before is None:
                with suppress(ConfigError):  # A manager that can't be reached has started nothing.
                    self.stop()
                self._delete()
            else:
                self._write(before)
                with suppress(ConfigError):
                    self.restart()
            raise

    def remove(self) -> None:
        self.stop()
        self._delete()

    def _write(self, text: str) -> None:
        if self.system:
            self._call("tee", str(self.path), stdin=text)
            self._call("chmod", "644", str(self.path))
        else:
            self.path.parent.mkdir(parents=True, exist_ok=True)
            write_atomically(self.path, text)

    def _delete(self) -> None:
        if self.system:
            self._call("rm", "-f", str(self.path))
        else:
            self.path.unlink()

    def _call(self, *argv: str, stdin: str = "") -> None:
        """Run a manager's command. Only these use sudo, so the account, home and PATH stay ours."""
        sudo = ["sudo"] if self.system and os.geteuid() else []
        session = "" if self.system else "; without a login session, use --system"
        service_managers.call(*sudo, *argv, stdin=stdin, hint=f"see `{self.logs}`{session}")


class SystemdService(Service):
    @property
    def path(self) -> Path:
        folder = Path("/etc/systemd/system") if self.system else service_managers.user_units()
        return folder / f"archond{self.suffix}.service"

    @property
    def logs(self) -> str:
        return f"journalctl {'--unit' if self.system else '--user-unit'} {self.path.name}"

    def text(self, argv: list[str], variables: dict[str, str]) -> str:
        network = ["Wants=network-online.target", "After=network-online.target"]
        lines = [
            "[Unit]",
            "Description=archond, which starts workflow runs",
            *(network if self.system else []),
            "# It keeps trying, for instance until its database is up.",
            "StartLimitIntervalSec=0",
            "",
            "[Service]",
            "Type=notify",
            *([f"User={self.user}"] if self.system else []),
            service_managers.exec_start(argv),
            service_managers.working_directory(str(self.home.path)),
            "# Secrets are in ARCHON_HOME/.env, which the daemon reads at each use.",
            *(service_managers.environment(name, value) for name, value in variables.items()),
            "SyslogIdentifier=archond",
            "Restart=always",
            "RestartSec=5",
            "# `archon stop` ends it with this status.",
            f"RestartPreventExitStatus={STOPPED_ON_PURPOSE}",
            f"SuccessExitStatus={STOPPED_ON_PURPOSE}",
            f"WatchdogSec={WATCHDOG_SECONDS}",
            f"TimeoutStartSec={service_managers.START_SECONDS}",
            f"TimeoutStopSec={STOP_SECONDS}",
            "# Running steps and detached runs outlive the daemon.",
            "KillMode=process",
            "# A step that runs out of memory fails alone.",
            "OOMPolicy=continue",
            "",
            "[Install]",
            f"WantedBy={'multi-user' if self.system else 'default'}.target",
        ]
        return "\n".join([*lines, ""])

    def reread(self, *, changed: bool) -> bool:
        self._systemctl("daemon-reload")
        self._systemctl("enable", self.path.name)
        return True

    def restart(self) -> None:
        self.reread(changed=True)
        self._systemctl("restart", self.path.name)  # Returns once the daemon says that it is ready.

    def stop(self) -> None:
        self._systemctl("disable", "--now", self.path.name)

    def halt(self) -> None:
        if self._property("ActiveState") not in ("inactive", "failed", ""):
            self._systemctl("stop", self.path.name)

    def pid(self) -> int | None:
        return int(self._property("MainPID") or 0) or None

    def status_that_stops(self) -> int | None:
        has_it = str(STOPPED_ON_PURPOSE) in self._property("RestartPreventExitStatus").split()
        return STOPPED_ON_PURPOSE if has_it else None

    def remove(self) -> None:
        super().remove()
        self._systemctl("daemon-reload")

    def stops_at_logout(self) -> str | None:
        question = ("loginctl", "show-user", self.user, "--property=Linger")
        if self.system or service_managers.answer(*question) == "Linger=yes":
            return None
        return f"run `loginctl enable-linger {self.user}`"

    @property
    def _scope(self) -> str:
        return "--system" if self.system else "--user"

    def _systemctl(self, *arguments: str) -> None:
        self._call("systemctl", self._scope, *arguments)

    def _property(self, name: str) -> str:
        question = ("systemctl", self._scope, "show", "--value", f"--property={name}")
        return service_managers.answer(*question, self.path.name) or ""


class LaunchdService(Service):
    @property
    def path(self) -> Path:
        agent = service_managers.launch_agent(f"com.archon.daemon{self.suffix}")
        return Path("/Library/LaunchDaemons", agent.name) if self.system else agent

    @property
    def logs(self) -> str:
        return f"tail {daemon_log(self.home)}"

    def text(self, argv: list[str], variables: dict[str, str]) -> str:
        job = {
            "Label": self.path.stem,
            **({"UserName": self.user} if self.system else {}),
            "ProgramArguments": argv,
            "WorkingDirectory": str(self.home.path),
            "EnvironmentVariables": variables,
            "StandardOutPath": str(daemon_log(self.home)),
            "StandardErrorPath": str(daemon_log(self.home)),
            "KeepAlive": True,
            "ExitTimeOut": STOP_SECONDS,
            "AbandonProcessGroup": True,
        }
        import plistlib

        return plistlib.dumps(job).decode()

    def reread(self, *, changed: bool) -> bool:
        return not changed  # launchd reads a job only as it loads it.

    def halt(self) -> None:
        self.stop()  # At the next login or boot, launchd loads whatever file it finds.

    def pid(self) -> int | None:
        job = service_managers.answer("launchctl", "print", f"{self._domain}/{self.path.stem}")
        return int(found[1]) if (found := re.search(r"\bpid = (\d+)", job or "")) else None

    def restart(self) -> None:
        self.stop()
        self._call("launchctl", "bootstrap", self._domain, str(self.path))

    def stop(self) -> None:
        if service_managers.is_loaded(self._domain, self.path.stem):
            self._call("launchctl", "bootout", f"{self._domain}/{self.path.stem}")
        # `bootout` may return before the job has ended, and until then it can't be loaded again.
        deadline = time.monotonic() + STOP_SECONDS
        while (
            service_managers.is_loaded(self._domain, self.path.stem) and time.monotonic() < deadline
        ):
            time.sleep(0.2)

    def stops_at_logout(self) -> str | None:
        return None if self.system else "remove it, and install it with --system"

    @property
    def _domain(self) -> str:
        return "system" if self.system else service_managers.login_domain()


def daemon_log(home: Home) -> Path:
    """Under launchd, which has no log of its own."""
    return home.logs / "daemon.log"


def service_of(home: Home, *, system: bool) -> Service:
    return (LaunchdService if sys.platform == "darwin" else SystemdService)(home, system=system)


def installed_service(home: Home) -> Service | None:
    services = (service_of(home, system=system) for system in (False, True))
    return next((service for service in services if service.path.exists()), None)
