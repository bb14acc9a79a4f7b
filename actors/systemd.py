"""Telling systemd that the daemon is ready, alive or stopping, as sd_notify(3) describes."""

import os
from functools import cache

import trio

from actors.runtime.live import Live
from archond.model.actor import each_actor

STATUS_SECONDS = 30


async def report_to_systemd(runtime: Live) -> None:
    """The tree's last child: by its start, each listener is open or has failed to open."""
    address, every = _from_systemd()
    if address is None:
        return
    with trio.socket.socket(trio.socket.AF_UNIX, trio.socket.SOCK_DGRAM) as socket:

        async def send(*lines: str) -> None:
            await socket.sendto("\n".join(lines).encode(), address)

        await send("READY=1", _status(runtime))
        # A failing actor is its supervisor's business. Only a stuck event loop needs a restart.
        while not runtime.stopping.is_set():
            with trio.move_on_after(every):
                await runtime.stopping.wait()
            await send("WATCHDOG=1", _status(runtime))
        await send("STOPPING=1")
        while True:
            await trio.sleep(every)
            await send("WATCHDOG=1")


@cache
def _from_systemd() -> tuple[str | None, float]:
    """Its socket, and how often to report. They leave the environment, so that no step has them."""
    address, period, pid = (
        os.environ.pop(name, None) for name in ("NOTIFY_SOCKET", "WATCHDOG_USEC", "WATCHDOG_PID")
    )
    is_watched = period and pid in (None, str(os.getpid()))
    every = min(int(period or 0) / 3e6, STATUS_SECONDS) if is_watched else STATUS_SECONDS
    if address and address.startswith("@"):
        address = f"\0{address[1:]}"
    return address or None, every


def _status(runtime: Live) -> str:
    if down := [path for path, actor in each_actor(runtime.actors()) if not actor.running]:
        return f"STATUS=Restarting {', '.join(down)}; see `archon doctor`"
    return f"STATUS=Serving {runtime.addresses.get('console', '')}"
