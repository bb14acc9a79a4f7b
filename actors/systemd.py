"""Telling systemd that the daemon is ready, alive, restarting or stopping: see sd_notify(3)."""

import os
import socket
import time
from contextlib import suppress
from functools import cache

import trio

from actors.runtime.live import Live
from archond.model.actor import each_actor
from archond.system.service_managers import START_SECONDS

STATUS_SECONDS = 30
VARIABLES = ("NOTIFY_SOCKET", "WATCHDOG_USEC", "WATCHDOG_PID")


@cache
def take_variables() -> dict[str, str]:
    """They leave the environment, so that no step has them. A restart passes them on."""
    return {name: os.environ.pop(name) for name in VARIABLES if name in os.environ}


async def report_to_systemd(runtime: Live) -> None:
    """The tree's last child: by its start, each listener is open or has failed to open."""
    if not take_variables().get("NOTIFY_SOCKET"):
        return
    every: float = STATUS_SECONDS
    _notify("READY=1", _status(runtime))
    if period := _watchdog_microseconds():
        _notify(f"WATCHDOG_USEC={period}")  # A restart has lengthened it.
        every = min(period / 3e6, every)
    # A failing actor is its supervisor's business. Only a stuck event loop needs a restart.
    while True:
        await trio.sleep(every)
        _notify("WATCHDOG=1", _status(runtime))


def report_restarting() -> None:
    """The new program's READY=1 ends it. The watchdog goes on, so it must allow a whole start."""
    _notify("RELOADING=1", f"MONOTONIC_USEC={time.monotonic_ns() // 1000}")
    if _watchdog_microseconds():
        _notify(f"WATCHDOG_USEC={START_SECONDS * 1_000_000}")


def report_stopping() -> None:
    """Only once nothing is waited for, since this starts the unit's TimeoutStopSec."""
    _notify("STOPPING=1")


def _watchdog_microseconds() -> int:
    """0 if this process is not watched."""
    given = take_variables()
    is_ours = given.get("WATCHDOG_PID") in (None, str(os.getpid()))
    return int(given.get("WATCHDOG_USEC") or 0) if is_ours else 0


def _notify(*lines: str) -> None:
    if address := take_variables().get("NOTIFY_SOCKET"):
        with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as manager, suppress(OSError):
            manager.settimeout(1)
            abstract = address.startswith("@")
            manager.sendto("\n".join(lines).encode(), f"\0{address[1:]}" if abstract else address)


def _status(runtime: Live) -> str:
    if runtime.stopping.is_set():
        return "STATUS=Stopping once its steps have ended"
    if down := [path for path, actor in each_actor(runtime.actors()) if not actor.running]:
        return f"STATUS=Restarting {', '.join(down)}; see `archon doctor`"
    return f"STATUS=Serving {runtime.addresses.get('console', '')}"
