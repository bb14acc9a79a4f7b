"""The heartbeat, by which a monitor outside notices a dead daemon."""

from functools import partial
from importlib import import_module

import trio

from actors.runtime.live import Live
from archond.config.settings import Heartbeat
from archond.log import log
from archond.notices.errors import Undelivered


async def beat(runtime: Live, heartbeat: Heartbeat) -> None:
    """Call a monitor for as long as runs can be recorded and started. It alerts if not."""
    await runtime.offload(partial(import_module, "archond.notices.http"))
    from archond.notices import http

    async with await runtime.offload(http.open_client) as client:
        while True:
            next_beat = trio.current_time() + heartbeat.every_seconds
            await runtime.commit(lambda tx: None)
            try:
                if trouble := runtime.keeper.trouble:
                    raise Undelivered(trouble)
                reply = await http.request(client, "the monitor", heartbeat.url, method="GET")
                if not reply.ok:
                    # Only the status: an error page may quote the address.
                    raise Undelivered(f"The monitor answered {reply.status}")
            except Undelivered as error:
                log.warning("heartbeat_failed", error=str(error))
            await trio.sleep_until(next_beat)
