"""Answers that may take long: files, and text that is still being written."""

from collections.abc import AsyncIterator, Iterator
from urllib.parse import quote

import trio
from quart import Response

TEXT = "text/plain; charset=utf-8"


def file_response(file: Iterator[bytes], name: str, content_type: str, *, shown: bool) -> Response:
    """Unless it is `shown`, a browser saves it under `name`."""

    async def chunks() -> AsyncIterator[bytes]:
        while (chunk := await trio.to_thread.run_sync(next, file, None)) is not None:
            yield chunk

    disposition = "inline" if shown else "attachment"
    headers = {
        "Content-Disposition": f"{disposition}; filename*=UTF-8''{quote(name, safe='')}",
        "Content-Security-Policy": "sandbox; default-src 'none'; frame-ancestors 'none'",
    }
    return lasting(chunks(), content_type, headers)


def lasting(body: AsyncIterator[bytes], content_type: str, headers: dict[str, str]) -> Response:
    """It may take any time, as long as the client keeps reading."""
    response = Response(body, 200, headers, content_type=content_type)
    response.timeout = None
    return response
