"""The webhook listener: when its port is open."""

from collections.abc import Mapping

import trio

from actors.listeners import http
from actors.listeners.webhooks.app import WebhookApp
from actors.listeners.webhooks.endpoints import Endpoints
from actors.runtime.live import Live
from archond.model.changes import TopicChanged
from archond.sources.interface import WebhookSource
from archond.triggers.file import ListenerSettings


async def serve_webhooks(
    runtime: Live, sources: Mapping[str, WebhookSource] | None, task_status: trio.TaskStatus[None]
) -> None:
    """Keep the port open while there is a sources file or an enabled webhook trigger."""
    route = Endpoints(runtime, sources or {}).route

    def wanted() -> ListenerSettings | None:
        is_wanted = sources is not None or runtime.triggers.wants_webhook_port
        return runtime.triggers.listener_in(runtime.home) if is_wanted else None

    with runtime.changes.subscribe(TopicChanged) as mailbox:
        while True:
            async with trio.open_nursery() as nursery:
                if settings := wanted():
                    app = WebhookApp(route, settings.max_concurrent)
                    nursery.start_soon(
                        http.serve_tcp,
                        runtime,
                        "webhooks",
                        app,
                        settings.bind,
                        settings.port,
                        task_status,
                    )
                else:
                    task_status.started()
                config = runtime.triggers
                # Not asked at each message: a slip in `.env` must not close the port.
                while config is runtime.triggers or wanted() == settings:
                    config = runtime.triggers
                    await mailbox.take()
                nursery.cancel_scope.cancel()
