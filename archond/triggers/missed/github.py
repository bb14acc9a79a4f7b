"""A hook's deliveries in GitHub's REST API."""

from collections.abc import Callable
from datetime import datetime
from typing import Annotated

import httpx
import msgspec
from msgspec import Meta, Raw

from archond.errors import ArchonError, Invalid, NotFound
from archond.model.base import Record
from archond.notices.errors import Undelivered
from archond.notices.http import Unreachable
from archond.sources.bodies import MAX_BODY_BYTES
from archond.sources.interface import Delivery
from archond.triggers.paging import BadLink, Pages, WebPage
from archond.triggers.runtime import TriggerRuntime

KEPT_SECONDS = 3 * 24 * 3600
"""For how long GitHub lists a delivery."""
PER_PAGE = 100
MAX_LISTED = 100_000
REQUEST_SECONDS = 30
UNSTATED_LIMIT_SECONDS = 60
"""The wait that GitHub's manual asks for, after a rate limit that names none."""

_RETRY_SECONDS = (1, 2)
_RECONNECT_SECONDS = (1, 2, 4, 8, 15)
"""A machine that has just woken or booted takes a while to get its network."""
_LONGEST_PAUSE_SECONDS = 90
"""A rate limit that ends sooner is waited out in the middle of a look."""
_ACCESS = "it needs to read the webhooks of that repository or organization"


class HookAttempt(Record, frozen=True):
    """One entry of the list. A redelivery is an attempt of its own, with the original's guid."""

    id: int
    guid: Annotated[str, Meta(pattern=r"^[!-~]{1,200}\Z")]
    delivered_at: Annotated[datetime, Meta(tz=True)]
    redelivery: bool
    event: str


class _Request(Record, frozen=True):
    headers: dict[str, object] | None
    payload: Raw


class _Detail(Record, frozen=True):
    request: _Request


class NoPayload(ArchonError):
    """GitHub lists a delivery without its body, so asking again would not help."""


_ATTEMPTS = msgspec.json.Decoder(list[HookAttempt])
_DETAIL = msgspec.json.Decoder(_Detail)


class HookDeliveries:
    """For one look. Requests go one at a time, as GitHub asks. Each raises ArchonError."""

    def __init__(
        self,
        runtime: TriggerRuntime,
        client: httpx.AsyncClient,
        url: str,
        token: str,
        *,
        is_patient: bool,
    ) -> None:
        """If `is_patient`, trouble that usually passes is tried again before it counts."""
        headers = {
            "accept": "application/vnd.github+json",
            "authorization": f"Bearer {token}",
            "user-agent": "archond",
            "x-github-api-version": "2022-11-28",
        }
        self._pages = Pages(
            client, "GitHub", headers, seconds=REQUEST_SECONDS, max_bytes=MAX_BODY_BYTES
        )
        self._runtime, self._url, self._is_patient = runtime, url, is_patient

    async def attempts(self, is_enough: Callable[[list[HookAttempt]], bool]) -> list[HookAttempt]:
        """Newest first, up to the page that `is_enough`, or else MAX_LISTED of them."""
        url, found = httpx.URL(self._url, params={"per_page": PER_PAGE}), dict[int, HookAttempt]()
        while True:
            page = await self._get(url)
            try:
                listed = _ATTEMPTS.decode(page.body)
            except (msgspec.DecodeError, UnicodeError, RecursionError) as error:
                raise Invalid(f"GitHub's answer is no list of deliveries: {error}") from error
            if listed and all(each.id in found for each in listed):
                raise BadLink("The pages loop: one has only deliveries that another had")
            found |= {each.id: each for each in listed}
            link = page.next_link
            if not (listed and link) or is_enough(listed) or len(found) >= MAX_LISTED:
                return list(found.values())
            url = self._pages.follow(page, link)

    async def delivery(self, attempt: HookAttempt) -> Delivery:
        """As it was sent, but that its JSON is spelled anew, so its signature no longer fits."""
        try:
            page = await self._get(f"{self._url}/{attempt.id}")
            sent = (await self._runtime.offload(lambda: _DETAIL.decode(page.body))).request
        except (msgspec.DecodeError, UnicodeError, RecursionError) as error:
            raise Invalid(f"GitHub's answer is no delivery: {error}") from error
        if sent.payload == Raw(b"null"):
            raise NoPayload("GitHub has not kept its payload")
        headers = {
            name.lower(): str(value).encode().decode("latin-1")
            for name, value in (sent.headers or {}).items()
        }
        headers |= {"x-github-delivery": attempt.guid, "x-github-event": attempt.event}
        headers["content-type"] = "application/json"  # Also for a hook that sends forms.
        return Delivery(headers, bytes(sent.payload))

    async def _get(self, url: str | httpx.URL) -> WebPage:
        tries = 0
        while True:
            try:
                if (page := await self._pages.get(url)).ok:
                    return page
                raise _failure(page)
            except Undelivered as error:
                waits = _RECONNECT_SECONDS if isinstance(error, Unreachable) else _RETRY_SECONDS
                is_soon = error.retry_after <= _LONGEST_PAUSE_SECONDS
                if not (self._is_patient and is_soon and tries < len(waits)):
                    raise
                await self._runtime.sleep(error.retry_after + waits[tries])
                tries += 1


def _failure(page: WebPage) -> ArchonError:
    error, status = page.failure("GitHub"), page.status
    # A 403 is either a rate limit or a lack of rights, and only its words may tell which.
    names_limit = error.retry_after or b"rate limit" in page.body.lower()
    if status == 429 or (status == 403 and names_limit):
        wait = error.retry_after or UNSTATED_LIMIT_SECONDS
        return Undelivered(f"{error}: the token's rate limit is reached", retry_after=wait)
    if status == 401:
        hint = "make a new one, and put it where `missed.credential` points"
        return Invalid(f"{error}: the token has expired or is wrong", hint=hint)
    if status == 403:
        return Invalid(f"{error}: the token may not read the hook", hint=_ACCESS)
    if status == 404:
        return NotFound(f"{error}: the hook was deleted, or the token can't see it", hint=_ACCESS)
    return error if status >= 500 else Invalid(str(error))
