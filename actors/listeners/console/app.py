"""The Quart app that the console's port and the control socket both serve."""

from contextlib import suppress
from functools import partial
from typing import Any

import trio
from quart import Response, request
from quart_trio import QuartTrio
from quart_trio.wrappers import TrioRequest
from werkzeug.exceptions import HTTPException, MethodNotAllowed

from actors.listeners import control
from actors.listeners.answers import JsonAnswer, refusal_of
from actors.listeners.console import api, assets, guard, sessions
from actors.listeners.console.exchange import is_operator, json_response, wants_page
from actors.listeners.console.pages import (
    logs,
    overview,
    receipts,
    resources,
    run,
    runs,
    settings,
    triggers,
)
from actors.listeners.console.rendering import render
from actors.listeners.hypercorn_patches import App, for_quart
from actors.runtime.live import Live
from archond.system.control_socket import ErrorBody

MAX_BODY_BYTES = 4 * 2**20
MAX_SIGN_IN_BYTES = 4096
_SMALL_BODY_BYTES = 64 * 1024
_PAGES = (logs, overview, receipts, resources, run, runs, settings, triggers)


class _Request(TrioRequest):
    """Quart buffers a body before anyone looks at it, so its limit has to be set this early."""

    def __init__(self, method: str, scheme: str, path: str, *args: Any, **settings: Any) -> None:
        if settings["scope"]["state"].get("operator"):
            settings["max_content_length"] = control.MAX_BODY_BYTES
        elif path == "/sign-in":
            settings["max_content_length"] = MAX_SIGN_IN_BYTES
        super().__init__(method, scheme, path, *args, **settings)


def create_app(runtime: Live) -> QuartTrio:
    app = QuartTrio(__name__, static_folder=None, template_folder=None)
    app.request_class = _Request
    app.config.update(MAX_CONTENT_LENGTH=MAX_BODY_BYTES, PROVIDE_AUTOMATIC_OPTIONS=False)
    app.url_map.merge_slashes = False  # Its redirect would lead out of a proxy's sub-path.
    app.extensions["runtime"] = runtime
    app.before_request(guard.admit)
    app.after_request(guard.protect)
    app.after_request(_finish_reading)
    app.register_error_handler(Exception, _refuse)
    for part in (api, assets, sessions, *_PAGES):
        app.register_blueprint(part.routes)
    app.asgi_app = for_quart(partial(_despite_hanging_up, app.asgi_app))  # type: ignore[method-assign,assignment]
    return app


async def _despite_hanging_up(app: App, scope: Any, receive: Any, send: Any) -> None:
    """A caller that asks for a change and hangs up leaves nothing half done. Shielding the
    operation would do that too, but then a daemon that stops would have to wait for it."""
    is_asked = False

    async def receive_until_asked() -> Any:
        nonlocal is_asked
        while is_asked:
            await receive()
        message = await receive()
        is_asked = message["type"] == "http.request" and not message.get("more_body")
        return message

    await app(scope, receive if scope.get("method", "GET") == "GET" else receive_until_asked, send)


async def _finish_reading(response: Response) -> Response:
    """After an answer that came before the body did, hypercorn hangs up without saying so."""
    if is_operator() or request.method == "GET":
        return response
    if (request.content_length or 0) <= _SMALL_BODY_BYTES:
        with trio.move_on_after(1), suppress(HTTPException):
            await request.get_data()
            return response
    response.headers["Connection"] = "close"
    return response


async def _refuse(error: Exception) -> Response:
    if isinstance(error, HTTPException):
        answer = JsonAnswer(ErrorBody(error.name.capitalize()), error.code or 400)
    else:
        answer = refusal_of(error, request.path)
    refusal, status, headers = answer

    if not wants_page():
        response = json_response(refusal, status)
    elif status == 401:
        response = sessions.sign_in_page(refusal)
    else:
        response = render("refusal", status, refusal=refusal, code=status)

    response.headers.update(headers)
    if isinstance(error, MethodNotAllowed):
        response.allow.update(error.valid_methods or ())
    return response
