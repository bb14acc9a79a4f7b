"""A poll's URL as its target."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from email.utils import parsedate_to_datetime

import httpx

from archond.config.secrets import look_up_secrets, secrets_of
from archond.model.duration import duration
from archond.notices import http
from archond.triggers.paging import NOT_MODIFIED, BadLink, Pages, WebPage
from archond.triggers.poll.next_page import NextPage
from archond.triggers.poll.results import Result
from archond.triggers.poll.settings import PollSettings
from archond.triggers.poll.walk import MAX_PAGES
from archond.triggers.runtime import LoopRuntime


class PolledServer:
    """The requests of one look. A failure raises ArchonError."""

    def __init__(self, pages: Pages, poll: PollSettings) -> None:
        self._pages = pages
        self._url: str | httpx.URL = poll.url or ""
        self._parameter = poll.next_parameter or ""
        self._page: WebPage | None = None

    async def fetch(self, conditions: dict[str, str]) -> Result | None:
        """The page that it is turned to, or None if that is as `conditions` describe it."""
        page = await self._pages.get(self._url, conditions)
        if conditions and page.status == NOT_MODIFIED:
            return None
        if not page.ok:
            raise page.failure("The server")
        self._page = page
        return Result(
            page.body,
            content_type=page.headers.get("content-type", ""),
            base=str(page.url.copy_with(userinfo=b"", query=None)),
            next_link=page.next_link,
            total=page.headers.get("x-total-count", ""),
            conditions=_conditions_for(page),
        )

    @property
    def is_rationed(self) -> bool:
        """Whether the server allows so few more requests that a sweep could use them up."""
        assert self._page
        headers = self._page.headers
        left = headers.get("x-ratelimit-remaining") or headers.get("ratelimit-remaining", "")
        return left.isdecimal() and float(left) < MAX_PAGES

    def turn_to(self, to: NextPage) -> str | None:
        """Go on from the last page, or say why not."""
        assert self._page
        url, link = self._page.url, to.link
        if link is None:
            number = url.params.get(self._parameter, "1")
            if to.cursor is None and not (number.isdecimal() and len(number) < 10):
                return f"The address's `{self._parameter}` is no page number"
            link = str(url.copy_set_param(self._parameter, to.cursor or int(number) + 1))
        try:
            self._url = self._pages.follow(self._page, link)
        except BadLink as error:
            return error.message
        return None


@asynccontextmanager
async def open_server(runtime: LoopRuntime, poll: PollSettings) -> AsyncIterator[PolledServer]:
    headers = {"user-agent": "archond"} | poll.headers
    if poll.credential:
        default_prefix = "" if poll.header else "Bearer "
        prefix = default_prefix if poll.prefix is None else poll.prefix
        await look_up_secrets(poll.credential)
        secret = secrets_of(runtime.home, poll.credential)[0]
        headers[poll.header or "Authorization"] = prefix + secret
    async with await runtime.offload(http.open_client) as client:
        seconds, max_bytes = duration(poll.timeout), poll.max_result_bytes
        pages = Pages(client, "the server", headers, seconds=seconds, max_bytes=max_bytes)
        yield PolledServer(pages, poll)


def _conditions_for(page: WebPage) -> dict[str, str]:
    if (tag := page.headers.get("etag")) and tag.isascii():
        return {"if-none-match": tag}
    modified, sent = page.headers.get("last-modified", ""), page.headers.get("date", "")
    with suppress(ValueError, TypeError, OverflowError):
        # Dates are in whole seconds, so one that is not over yet could hide a further change.
        if modified.isascii() and parsedate_to_datetime(modified) < parsedate_to_datetime(sent):
            return {"if-modified-since": modified}
    return {}
