"""Answers of the API as plain values, which can be sent with or without Quart."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import msgspec

from actors.runtime.live import Live
from archond.errors import ArchonError, Invalid
from archond.log import log
from archond.system.control_socket import ErrorBody

PROTECTIVE_HEADERS = {
    "Content-Security-Policy": (
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self';"
        " connect-src 'self'; manifest-src 'self'; worker-src 'self'; form-action 'self';"
        " base-uri 'none'; frame-ancestors 'none'"
    ),
    "Cache-Control": "no-store",
    "Cross-Origin-Opener-Policy": "same-origin",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
}


class JsonAnswer(NamedTuple):
    body: Any
    """Goes as JSON."""
    status: int = 200
    headers: Mapping[str, str] = {}

    async def send_to(self, send: Any) -> None:
        body = msgspec.json.encode(self.body)
        headers = {"Content-Type": "application/json", "Content-Length": str(len(body))}
        lines = [(k.lower().encode(), v.encode()) for k, v in {**headers, **self.headers}.items()]
        await send({"type": "http.response.start", "status": self.status, "headers": lines})
        await send({"type": "http.response.body", "body": body})


async def liveness(runtime: Live) -> JsonAnswer:
    if runtime.keeper.trouble or await runtime.journal_trouble():
        return JsonAnswer({"status": "unavailable"}, 503)
    return JsonAnswer({"status": "ok"})


def refusal_of(error: Exception, path: str) -> JsonAnswer:
    """Of a bug the caller learns nothing. That goes to the log."""
    if not isinstance(error, ArchonError):
        log.error("request_crashed", path=path, exc_info=error)
        return JsonAnswer(ErrorBody("Internal server error", "see the daemon's log"), 500)
    headers = {}
    if error.status == 401:
        headers["WWW-Authenticate"] = "Bearer"
    elif error.status in (429, 503):
        headers["Retry-After"] = "1"
    return JsonAnswer(ErrorBody(error.message, error.hint), error.status, headers)


def refuse_nul(path: str, query: bytes) -> None:
    if "\0" in path or b"%00" in query:
        raise Invalid("The address holds a NUL character")
