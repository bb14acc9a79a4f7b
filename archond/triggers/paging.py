"""Reading a server's pages, with a credential that never leaves the first address's origin.

An address may hold a token, so no error shows more of one than its origin.
"""

import time
from collections.abc import Mapping

import httpx
from msgspec.structs import replace

from archond.errors import Invalid
from archond.notices import http
from archond.notices.errors import Undelivered, seconds_to_wait
from archond.sources.bodies import OTHER_PACKINGS, unpacked

MAX_REDIRECTS = 5
NOT_MODIFIED = 304

_REDIRECTS = (301, 302, 303, 307, 308)


class BadLink(Invalid):
    """A link or a redirect is malformed, leaves the origin or leads in a circle."""


class WebPage(http.Fetched, frozen=True):
    url: httpx.URL
    """Where it was found, after any redirects."""

    @property
    def next_link(self) -> str | None:
        """The `Link` header's address of the next page, as it was written."""
        header = self.headers.get("link", "").encode()
        for relations, link in httpx.Response(200, headers=[(b"link", header)]).links.items():
            if "next" in (relations or "").lower().split():
                return link["url"]
        return None

    def failure(self, service: str) -> Undelivered:
        """Its status as an error, with the wait that it asks for. The body may repeat a secret."""
        wait = seconds_to_wait(self.headers.get("retry-after"))
        reset = self.headers.get("x-ratelimit-reset", "")
        if not wait and self.headers.get("x-ratelimit-remaining") == "0" and reset.isdecimal():
            wait = float(reset) - time.time()  # GitHub's way.
        return Undelivered(f"{service} answered {self.status}", retry_after=wait)


class Pages:
    """One pass through a list. `seconds` and `max_bytes` hold for each request."""

    def __init__(
        self,
        client: httpx.AsyncClient,
        service: str,
        headers: Mapping[str, str],
        *,
        seconds: float = http.TIMEOUT_SECONDS,
        max_bytes: int = http.MAX_REPLY_BYTES,
    ) -> None:
        self._client = client
        self._service = service
        self._headers = {"accept-encoding": "gzip"} | {k.lower(): v for k, v in headers.items()}
        self._seconds = seconds
        self._max_bytes = max_bytes
        self._visited: set[httpx.URL] = set()

    async def get(self, url: str | httpx.URL, headers: Mapping[str, str] | None = None) -> WebPage:
        """The answer of any status, unpacked. `url` is the operator's, or comes from `follow`."""
        for _ in range(MAX_REDIRECTS + 1):
            reply = await http.request(
                self._client,
                self._service,
                url,
                method="GET",
                seconds=self._seconds,
                max_bytes=self._max_bytes,
                headers={**self._headers, **(headers or {})},
            )
            page = WebPage(reply.status, reply.headers, reply.body, httpx.URL(url))
            if page.status not in _REDIRECTS or "location" not in page.headers:
                return replace(page, body=self._unpacked(page)) if page.ok else page
            url = _within_origin(page.url, page.headers["location"], "A redirect")
        raise BadLink(f"The redirects do not end after {MAX_REDIRECTS}")

    def follow(self, page: WebPage, link: str) -> httpx.URL:
        """The address of the page after `page`, which `link` names. Raises BadLink."""
        self._visited.add(page.url)
        url = _within_origin(page.url, link, "The link to the next page")
        if url in self._visited:
            raise BadLink("The pages loop: a link leads back to one that was read")
        self._visited.add(url)
        return url

    def _unpacked(self, page: WebPage) -> bytes:
        """httpx would unpack each chunk whole, however large it grows."""
        if len(page.body) > self._max_bytes:
            raise Invalid(f"The answer is larger than {self._max_bytes // 2**20} MiB")
        if page.headers.get("content-encoding", "").lower() in OTHER_PACKINGS:
            raise Invalid(f"The answer is packed with {page.headers['content-encoding']}, not gzip")
        return unpacked(page.headers, page.body, self._max_bytes)


def _within_origin(base: httpx.URL, link: str, what: str) -> httpx.URL:
    try:
        url = base.join(link).copy_with(fragment=None)
        origin = _origin(url)
    except (httpx.InvalidURL, ValueError):
        raise BadLink(f"{what} is malformed") from None
    if origin != _origin(base):
        raise BadLink(
            f"{what} leads to another origin, {origin[:100]}, and is not followed",
            hint="if you trust that one, give its address instead",
        )
    return url


def _origin(url: httpx.URL) -> str:
    return f"{url.scheme}://{url.netloc.decode()}"
