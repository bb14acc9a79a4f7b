"""Having systemd or launchd keep this home's daemon running."""

import os
import time
from contextlib import suppress
from functools import partial

from archond.config.console import console_address
from archond.config.environment import DEFAULT_PATH, only_in_this_process
from archond.config.home import Home
from archond.config.variables import append_variables
from archond.errors import Conflict, NotFound, Unavailable
from archond.model.base import Strict, View
from archond.model.lifetime import RestartDaemon
from archond.operations.base import Context, Nothing, operation
from archond.system import daemon_client, program
from archond.system.daemon_client import RunningDaemon
from archond.system.service import STOP_SECONDS, Service, installed_service, service_of
from archond.system.service_managers import check_printable
from archond.triggers.file import NoHost, check_triggers, host_id

_PASSED_ON = ("HOST", "PORT", "XDG_DATA_HOME")
"""Not for `.env`: every step would get them."""


class InstallService(Strict, frozen=True):
    system: bool = False
    dry_run: bool = False


class ServiceInstalled(View, frozen=True):
    file: str
    text: str
    env_file: str
    copied: list[str]
    """The variables that were copied from this process into `env_file`."""
    logs: str
    stops_at_logout: str | None
    """If it does, the way to prevent that."""


class ServiceRemoved(View, frozen=True):
    file: str


@operation("service.install", "operator")
async def install_service(context: Context, request: InstallService) -> ServiceInstalled:
    """Write the service and start it, or write it anew and restart it."""
    return await context.runtime.offload(lambda: _install(context.runtime.home, request))


@operation("service.restart", "operator")
async def restart_daemon_or_service(context: Context, request: Nothing) -> RunningDaemon:
    """Have the daemon become the installed program. If none runs, start its service."""
    return await context.runtime.offload(partial(_restart, context.runtime.home))


@operation("service.remove", "operator")
async def remove_service(context: Context, request: Nothing) -> ServiceRemoved:
    """Stop the service and delete its file. The home stays, and detached runs go on."""
    if (service := installed_service(context.runtime.home)) is None:
        raise NotFound(f"No service is installed for {context.runtime.home.path}")
    await context.runtime.offload(service.remove)
    return ServiceRemoved(str(service.path))


def _restart(home: Home) -> RunningDaemon:
    daemon, service = daemon_client.find_daemon(home), installed_service(home)
    if daemon:
        with suppress(NotFound):
            return daemon_client.restart(home, daemon, RestartDaemon())
        hint = "run `archon service install`" if service else "run `archon stop` and `archon serve`"
        raise Conflict(f"The daemon (pid {daemon.pid}) can't restart itself", hint=hint)
    if service is None:
        raise NotFound("No daemon is running", hint="start it with `archon serve`")
    service.restart()
    deadline = time.monotonic() + STOP_SECONDS  # launchd does not wait for it to be ready.
    while (running := daemon_client.running_daemon(home)) is None:
        if time.monotonic() > deadline:
            raise Unavailable("The service has not started", hint=f"see `{service.logs}`")
        time.sleep(0.05)
    return running


def _install(home: Home, request: InstallService) -> ServiceInstalled:
    service = service_of(home, system=request.system)
    argv, variables = [*program.installed_command(), "serve"], _variables(home)
    check_printable([*argv, *variables.values()])
    text, copied = service.text(argv, variables), only_in_this_process(home)
    if not request.dry_run:
        _check_startable(home, service)
        home.create()
        append_variables(home.dotenv, copied)
        changes = dict.fromkeys(_PASSED_ON) | variables
        service.install(text, partial(_upgrade, home, RestartDaemon(argv, changes)))
    return ServiceInstalled(
        str(service.path),
        text,
        str(home.dotenv),
        list(copied),
        service.logs,
        service.stops_at_logout(),
    )


def _upgrade(home: Home, request: RestartDaemon, may_restart_itself: bool) -> bool:
    """False leaves the restart to the manager, which closes the ports for a moment."""
    if daemon := daemon_client.find_daemon(home):
        with suppress(NotFound):  # Version 0.1.0 can't.
            if may_restart_itself:
                daemon_client.restart(home, daemon, request)
                return True
        environment = daemon_client.changed_environment(request.variables)
        daemon_client.require_startable(request.command or [], environment)
    return False


def _variables(home: Home) -> dict[str, str]:
    """A manager's own PATH has none of the user's tools, so this shell's comes first."""
    folders = f"{os.environ.get('PATH', '')}:{check_triggers(home).path or ''}:{DEFAULT_PATH}"
    path = ":".join(dict.fromkeys(each for each in folders.split(":") if each.startswith("/")))
    passed = {name: value for name in _PASSED_ON if (value := os.environ.get(name))}
    return {"ARCHON_HOME": str(home.path), "PATH": path, **passed}


def _check_startable(home: Home, service: Service) -> None:
    """Say here what would otherwise have to be dug out of the manager's log."""
    console_address(home)
    if host_id(home) is None:
        raise NoHost
    installed = installed_service(home)
    if installed and installed.system != service.system:
        raise Conflict(f"{installed.path} serves this home", hint="`archon service remove` it")
    if (daemon := daemon_client.find_daemon(home)) and not (
        installed and installed.pid() == daemon.pid
    ):
        raise Conflict(
            f"A daemon (pid {daemon.pid}) already serves {home.path}", hint="`archon stop` it"
        )
