"""Having systemd or launchd keep this home's daemon running."""

import os

from archond.config.console import console_address
from archond.config.environment import DEFAULT_PATH, only_in_this_process
from archond.config.home import Home
from archond.config.variables import append_variables
from archond.errors import Conflict, NotFound
from archond.model.base import Strict, View
from archond.operations.base import Context, Nothing, operation
from archond.system import program
from archond.system.owners import daemon_of
from archond.system.service import Service, installed_service, service_of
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


@operation("service.remove", "operator")
async def remove_service(context: Context, request: Nothing) -> ServiceRemoved:
    """Stop the service and delete its file. The home stays, and detached runs go on."""
    if (service := installed_service(context.runtime.home)) is None:
        raise NotFound(f"No service is installed for {context.runtime.home.path}")
    await context.runtime.offload(service.remove)
    return ServiceRemoved(str(service.path))


def _install(home: Home, request: InstallService) -> ServiceInstalled:
    service = service_of(home, system=request.system)
    argv, variables = [*program.installed_command(), "serve"], _variables(home)
    check_printable([*argv, *variables.values()])
    text, copied = service.text(argv, variables), only_in_this_process(home)
    if not request.dry_run:
        _check_startable(home, service)
        home.create()
        append_variables(home.dotenv, copied)
        service.install(text)
    return ServiceInstalled(
        str(service.path),
        text,
        str(home.dotenv),
        list(copied),
        service.logs,
        service.stops_at_logout(),
    )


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
    if not installed and (daemon := daemon_of(home)):
        raise Conflict(f"A daemon (pid {daemon.pid}) already serves {home.path}", hint="stop it")
