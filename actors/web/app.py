"""The Quart app, and the route by which the local command calls any operation."""

import msgspec
import trio
from quart import Response, request
from quart_trio import QuartTrio

from actors.runtime import Live
from archond.config.files import MAX_FILE_BYTES, from_json
from archond.control import Refusal
from archond.errors import ArchonError, NotFound
from archond.log import log
from archond.operations.base import operation_named


def create_app(runtime: Live) -> QuartTrio:
    app = QuartTrio(__name__, static_folder=None)
    app.config["MAX_CONTENT_LENGTH"] = 2 * MAX_FILE_BYTES

    @app.post("/api/operations/<name>")
    async def call(name: str) -> Response:
        if not request.scope.get("state", {}).get("operator"):
            raise NotFound("Not found")
        operation = operation_named(name)
        asked = from_json(await request.get_data(), operation.takes, where="The request")
        with trio.CancelScope(shield=True):  # A caller that hangs up leaves nothing half done.
            result = await operation(runtime.operator, asked)
        return _json(result)

    @app.errorhandler(Exception)
    async def refuse(error: Exception) -> Response:
        if isinstance(error, ArchonError):
            return _json(Refusal(error.message, error.hint), error.status)
        log.error("request_crashed", path=request.path, exc_info=error)
        return _json(Refusal("Internal server error", "see the daemon's log"), 500)

    return app


def _json(body: object, status: int = 200) -> Response:
    return Response(msgspec.json.encode(body), status, content_type="application/json")
