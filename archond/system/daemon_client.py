"""Stopping and restarting a home's daemon from another process, and waiting for the result."""

import os
import signal
import subprocess
import time
from collections.abc import Callable, Mapping, Sequence

import msgspec

from archond.config.home import Home
from archond.errors import Conflict, NotFound, Unavailable
from archond.model.base import View
from archond.model.lifetime import Departure, RestartDaemon, StepsAtStop, StopDaemon
from archond.system import control_socket
from archond.system.locks import is_locked
from archond.system.owners import Daemon, daemon_of, is_dead, signal_owner

CHECK_SECONDS = 120
"""A new binary first has to unpack itself."""
_ANSWER_SECONDS = 30
_LOOK_SECONDS = 0.02


class RunningDaemon(View, frozen=True):
    """The part of `daemon.status` that every version gives."""

    pid: int
    version: str
    listeners: dict[str, str]


class DaemonStopped(View, frozen=True):
    pid: int | None
    """None if no daemon was running."""
    steps: int | None
    """How many were running when it was asked to stop, if it said."""


def find_daemon(home: Home) -> Daemon | None:
    """As `daemon_of`, but one that is between two programs is waited for: it keeps its lock."""
    deadline = time.monotonic() + _ANSWER_SECONDS
    while (daemon := daemon_of(home)) is None and is_locked(home.daemon_lock):
        if time.monotonic() > deadline:
            raise Unavailable("A daemon holds this home, and does not say which it is")
        time.sleep(_LOOK_SECONDS)
    return daemon


def running_daemon(home: Home) -> RunningDaemon | None:
    """After a restart this waits for the new program, since the control socket stays open."""
    if connection := control_socket.connect(home):
        reply = control_socket.post(connection, "daemon.status", {}, timeout=CHECK_SECONDS)
        return msgspec.json.decode(reply, type=RunningDaemon)
    return None


def stop(home: Home, steps: StepsAtStop, tell: Callable[[int | None], None]) -> DaemonStopped:
    """Return once the daemon has gone, and its service will not bring it back.

    `tell` gets the count of running steps, if they are waited for, or None from a daemon that is
    too old to leave them running.
    """
    from archond.system.service import installed_service  # The daemon has no use for it.

    daemon, service = find_daemon(home), installed_service(home)
    if daemon is None:
        if service:
            service.halt()  # It may be between two tries to start.
        return DaemonStopped(None, None)
    if service and service.pid() != daemon.pid:
        service = None
    status = service.status_that_stops() if service else 0
    try:
        count = _ask(home, "daemon.stop", StopDaemon(steps, status or 0), _ANSWER_SECONDS).steps
    except NotFound:
        if steps != "leave":
            raise
        count, status = None, None
        if running_daemon(home):  # Else it was only still starting.
            tell(None)
        if service:
            service.halt()
        else:
            signal_owner(home, daemon.owner, signal.SIGTERM)
    if count and steps == "wait":
        tell(count)
    while not is_dead(home, daemon.owner):
        time.sleep(_LOOK_SECONDS)
    if service and status is None:
        service.halt()
    return DaemonStopped(daemon.pid, count)


def restart(home: Home, daemon: Daemon, request: RestartDaemon) -> RunningDaemon:
    """Return once the new program serves. Raises NotFound if this daemon can't restart itself."""
    _ask(home, "daemon.restart", request, CHECK_SECONDS + _ANSWER_SECONDS)
    while is_locked(home.daemon_lock) and daemon_of(home) in (None, daemon):
        time.sleep(_LOOK_SECONDS)
    now = running_daemon(home) if daemon_of(home) else None
    if now is None or now.pid != daemon.pid:
        raise Unavailable("The daemon has stopped instead of restarting", hint="see its log")
    return now


def require_startable(serve: Sequence[str], environment: Mapping[str, str]) -> None:
    """Have a program say whether it could replace the daemon. `serve` is its whole command."""
    try:
        done = subprocess.run(
            [*serve, "--check"],
            env=environment,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            encoding="utf-8",
            errors="replace",
            timeout=CHECK_SECONDS,
        )
    except (OSError, subprocess.TimeoutExpired) as error:
        reason = str(error)
    else:
        if done.returncode == 0:
            return
        # Of a traceback, the last line says most.
        lines = done.stderr.strip().splitlines() or [f"it ended with {done.returncode}"]
        first = next((n for n, line in enumerate(lines) if line.startswith("Error: ")), -1)
        reason = "\n".join(lines[first:]).removeprefix("Error: ")
    raise Conflict(f"The daemon stays as it is, since the new one could not start: {reason}")


def changed_environment(variables: Mapping[str, str | None]) -> dict[str, str]:
    return {name: value for name, value in {**os.environ, **variables}.items() if value is not None}


def _ask(home: Home, operation: str, request: object, timeout: float) -> Departure:
    if (connection := control_socket.connect(home)) is None:
        raise NotFound("The daemon does not answer on its socket", hint="it may be starting")
    reply = control_socket.post(connection, operation, request, timeout=timeout)
    return msgspec.json.decode(reply, type=Departure)
