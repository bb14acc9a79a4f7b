"""Outbound HTTP. Its errors leave out the address, which may be a secret, so they can be shown."""

from collections.abc import Mapping
from contextlib import aclosing
from typing import Any

import httpx
import trio

from archond.model.base import Record
from archond.notices.errors import Undelivered, seconds_to_wait
from archond.notices.wording import clipped

TIMEOUT_SECONDS = 10.0
MAX_REPLY_BYTES = 4 * 2**20
UNSTATED_LIMIT_SECONDS = 10
"""The wait after a 429 that names none, as ntfy's does not."""


class Unreachable(Undelivered):
    """No connection was made, so nothing was sent."""


class Fetched(Record, frozen=True):
    status: int
    headers: Mapping[str, str]
    body: bytes

    @property
    def ok(self) -> bool:
        return 200 <= self.status < 300

    def refusal(self, service: str) -> Undelivered:
        # Microsoft's push service gives its reason only in `X-WNS-…` headers.
        reasons = [
            f"{name}: {value}"
            for name, value in self.headers.items()
            if "error" in name or name.endswith("status") or name == "www-authenticate"
        ]
        reason = " ".join([*self.body[:1000].decode(errors="replace").split(), *reasons])
        return Undelivered(
            clipped(f"{service} answered {self.status} {reason}".strip(), 500),
            retry_after=seconds_to_wait(self.headers.get("retry-after"))
            or (UNSTATED_LIMIT_SECONDS if self.status == 429 else 0),
        )


def open_client(*, through_proxy: bool = True) -> httpx.AsyncClient:
    return httpx.AsyncClient(
        verify=httpx.create_ssl_context(),
        trust_env=through_proxy,
        timeout=httpx.Timeout(None, connect=TIMEOUT_SECONDS / 2),
        headers={"Accept-Encoding": "identity"},
    )


async def request(
    client: httpx.AsyncClient,
    service: str,
    url: str | httpx.URL,
    *,
    method: str = "POST",
    seconds: float = TIMEOUT_SECONDS,
    max_bytes: int = MAX_REPLY_BYTES,
    **options: Any,
) -> Fetched:
    """One exchange, bounded in time and size. Redirects are not followed."""
    body = bytearray()
    try:
        with trio.fail_after(seconds):
            async with (
                client.stream(method, url, **options) as response,
                aclosing(response.aiter_raw()) as chunks,  # type: ignore[type-var]
            ):
                async for chunk in chunks:
                    body += chunk
                    if len(body) > max_bytes:
                        break
    except trio.TooSlowError:
        raise Undelivered(f"{service} did not answer within {seconds:g} s") from None
    except httpx.ConnectTimeout:
        raise Unreachable(f"Can't connect to {service}: timed out") from None
    except httpx.ConnectError as error:
        raise Unreachable(f"Can't connect to {service}: {_first_message(error)}") from None
    except (httpx.InvalidURL, httpx.UnsupportedProtocol, httpx.LocalProtocolError, UnicodeError):
        raise Undelivered(f"The address or token for {service} is malformed") from None
    except httpx.HTTPError as error:
        raise Undelivered(f"The connection to {service} broke: {type(error).__name__}") from None
    return Fetched(response.status_code, dict(response.headers), bytes(body))


def _first_message(error: BaseException) -> str:
    """The first message in a chain of errors: trio wraps a TLS error in several with none."""
    while not str(error) and error.__context__:
        error = error.__context__
    return str(error)
