"""A route's actor sends the notices that it is owed, one notice at a time."""

import math
from collections.abc import Awaitable, Callable
from contextlib import suppress
from functools import partial
from typing import TYPE_CHECKING

import trio

from actors.runtime.live import Live
from archond import clock
from archond.config.settings import read_settings
from archond.errors import ArchonError
from archond.journal import notices, routes
from archond.journal.notices import OwedNotice
from archond.journal.transaction import Transaction
from archond.log import log
from archond.model.changes import NoticeOwed
from archond.model.notice import Notice, Subscription, destination_of, kind_of
from archond.notices.errors import Undelivered, Unsubscribed
from archond.notices.vapid import key_pair

if TYPE_CHECKING:
    from archond.notices.process import PluginProcess
    from archond.notices.push import Pusher

FINISH_SECONDS = 3
"""A send that is under way when the route stops gets this long, or it would be repeated."""

Send = Callable[[Notice, str | None], Awaitable[str | None]]
"""Takes a notice and the conversation that it closes, and gives the one that it opened."""


async def serve_chat(
    runtime: Live, route_id: str, plugin: trio.MemoryReceiveChannel["PluginProcess"]
) -> None:
    async def ready() -> Send:
        return partial((await plugin.receive()).deliver, destination_of(route_id))

    await _serve(runtime, route_id, ready)


async def serve_browser(
    runtime: Live, route_id: str, subscription: Subscription, loading: trio.CapacityLimiter
) -> None:
    """Browsers take turns at `loading`, or a hundred would hold every thread of the daemon."""
    pusher: Pusher | None = None

    def load() -> "Pusher":
        from archond.notices.push import Pusher

        return Pusher(subscription, key_pair(runtime.home))

    async def send(notice: Notice, _conversation: str | None) -> None:
        nonlocal pusher
        pusher = pusher or await runtime.offload(load)
        await pusher.send(notice, read_settings(runtime.home))

    async def ready() -> Send:
        return send

    try:
        # Loading takes about a second, which the first notice should not have to wait. If it
        # fails, each send tries again and records why.
        with suppress(ArchonError):
            pusher = await trio.to_thread.run_sync(load, limiter=loading)
            log.info("browser_ready", route=route_id)
        await _serve(runtime, route_id, ready)
    finally:
        if pusher:
            await trio.aclose_forcefully(pusher)


async def _serve(runtime: Live, route_id: str, ready: Callable[[], Awaitable[Send]]) -> None:
    home = runtime.home.id

    def seconds_until_due(tx: Transaction) -> float:
        """By the clock that `claim` goes by, so that the two never disagree."""
        due = notices.next_due(tx, route_id, home)
        return clock.seconds(due[1]) - clock.seconds(tx.now) if due else math.inf

    with runtime.changes.subscribe(NoticeOwed, look_first=False) as mailbox:
        while True:
            if (wait := await runtime.read(seconds_until_due)) > 0:
                await mailbox.take(within=wait)
                continue
            # Claim only when able to send: another daemon's plugin may be up while ours is not.
            send = await ready()
            if entry := await runtime.commit(partial(notices.claim, route_id=route_id, home=home)):
                await _with_grace(partial(_attempt, runtime, entry, send))


async def _attempt(runtime: Live, entry: OwedNotice, send: Send) -> None:
    about = {"route": entry.route, "subject": entry.subject, "kind": kind_of(entry.notice)}
    try:
        conversation = await send(entry.notice, entry.conversation)
    except Unsubscribed:
        await runtime.commit(lambda tx: routes.drop_browser(tx, entry.route, runtime.home.id))
        log.info("browser_unsubscribed", route=entry.route)
    except Exception as error:
        # A bug too is this notice's failure, lest it stay first in line and block the rest.
        bug = None if isinstance(error, ArchonError) else error
        reason = f"Internal error: {type(bug).__name__}" if bug else str(error)
        hold = error.retry_after if isinstance(error, Undelivered) else 0
        if isinstance(error, Undelivered) and error.reached_some:
            await runtime.commit(lambda tx: notices.record_sent(tx, entry, None, reason))
        else:
            await runtime.commit(lambda tx: notices.record_failure(tx, entry, reason, hold))
        log.warning(
            "notice_failed", **about, error=reason, failures=entry.failures + 1, exc_info=bug
        )
    else:
        await runtime.commit(lambda tx: notices.record_sent(tx, entry, conversation))
        log.info("notice_sent", **about)


async def _with_grace(work: Callable[[], Awaitable[None]]) -> None:
    """Hold a cancellation back from `work` for a little while."""
    shelter = trio.CancelScope(shield=True)

    async def count_down() -> None:
        try:
            await trio.sleep_forever()
        finally:
            shelter.deadline = trio.current_time() + FINISH_SECONDS

    async with trio.open_nursery() as nursery:
        nursery.start_soon(count_down)
        with shelter:
            await work()
        nursery.cancel_scope.cancel()
