"""The daemon as a service: a systemd unit or a launchd job, for one user or for the machine."""

import getpass
import os
import plistlib
import sys
import time
from abc import ABC, abstractmethod
from contextlib import suppress
from pathlib import Path

from archond.config.files import read_text, write_atomically
from archond.config.home import Home
from archond.errors import ConfigError
from archond.model.values import digest
from archond.system import service_managers

STOP_SECONDS = 45
"""The daemon gives its steps 30 seconds, and then has to stop them."""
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
    def stop(self) -> None: ...

    def stops_at_logout(self) -> str | None:
        """How to keep the service running after logout, or None if it already does."""
        return None

    def install(self, text: str) -> None:
        """Write the service and start it. If it does not start, put back what was there."""
        before = read_text(self.path) if self.path.exists() else None
        self._write(text)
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
            f"WatchdogSec={WATCHDOG_SECONDS}",
            f"TimeoutStopSec={STOP_SECONDS}",
            "# The daemon stops its own steps, and detached runs must outlive it.",
            "KillMode=process",
            "# A step that runs out of memory fails alone.",
            "OOMPolicy=continue",
            "",
            "[Install]",
            f"WantedBy={'multi-user' if self.system else 'default'}.target",
        ]
        return "\n".join([*lines, ""])

    def restart(self) -> None:
        self._systemctl("daemon-reload")
        self._systemctl("enable", self.path.name)
        self._systemctl("restart", self.path.name)  # Returns once the daemon says that it is ready.

    def stop(self) -> None:
        self._systemctl("disable", "--now", self.path.name)

    def remove(self) -> None:
        super().remove()
        self._systemctl("daemon-reload")

    def stops_at_logout(self) -> str | None:
        question = ("loginctl", "show-user", self.user, "--property=Linger")
        if self.system or service_managers.answer(*question) == "Linger=yes":
            return None
        return f"run `loginctl enable-linger {self.user}`"

    def _systemctl(self, *arguments: str) -> None:
        self._call("systemctl", "--system" if self.system else "--user", *arguments)


class LaunchdService(Service):
    @property
    def path(self) -> Path:
        agent = service_managers.launch_agent(f"com.archon.daemon{self.suffix}")
        return Path("/Library/LaunchDaemons", agent.name) if self.system else agent

    @property
    def logs(self) -> str:
        return f"tail {self._log}"

    def text(self, argv: list[str], variables: dict[str, str]) -> str:
        job = {
            "Label": self.path.stem,
            **({"UserName": self.user} if self.system else {}),
            "ProgramArguments": argv,
            "WorkingDirectory": str(self.home.path),
            "EnvironmentVariables": variables,
            "StandardOutPath": str(self._log),
            "StandardErrorPath": str(self._log),
            "KeepAlive": True,
            "ExitTimeOut": STOP_SECONDS,
            "AbandonProcessGroup": True,
        }
        return plistlib.dumps(job).decode()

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

    @property
    def _log(self) -> Path:
        return self.home.logs / "daemon.log"


def service_of(home: Home, *, system: bool) -> Service:
    return (LaunchdService if sys.platform == "darwin" else SystemdService)(home, system=system)


def installed_service(home: Home) -> Service | None:
    services = (service_of(home, system=system) for system in (False, True))
    return next((service for service in services if service.path.exists()), None)
