"""The webhook listener: which path leads where, and when the port is open."""

from collections.abc import Mapping
from functools import partial

import trio

from actors.listeners import http
from actors.listeners.webhooks.app import Endpoint, Response, WebhookApp, examine, refusal
from actors.listeners.webhooks.endpoints import HookRoutes
from actors.runtime.live import Live
from archond.config.triggers import WebhookSettings
from archond.errors import Unauthenticated
from archond.model.changes import TopicChanged
from archond.operations.triggers import signals
from archond.sources.interface import Delivery, WebhookSource

_OK = Response(200, b"OK", b"text/plain")


async def serve_webhooks(
    runtime: Live, sources: Mapping[str, WebhookSource] | None, task_status: trio.TaskStatus[None]
) -> None:
    """Keep the port open while there is a sources file or an enabled webhook trigger."""
    endpoints: dict[str, Endpoint] = {
        f"/webhooks/sources/{name}": partial(_from_source, runtime, name, source)
        for name, source in (sources or {}).items()
    }

    hooks = HookRoutes(runtime)

    def route(path: str) -> Endpoint | None:
        return endpoints.get(path) or hooks.route(path)

    def wanted() -> WebhookSettings | None:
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


async def _from_source(
    runtime: Live, name: str, source: WebhookSource, delivery: Delivery
) -> Response:
    try:
        signal = await examine(source.receive, delivery)
    except Unauthenticated as refused:
        runtime.refusals.add(name, getattr(refused, "cause", "wrong_signature"))
        raise
    await signals.submit(runtime.operator, signal)
    return refusal(400, "Malformed payload") if signal.outcome == "malformed" else _OK
