"""Why a notice did not go out."""

import time
from contextlib import suppress
from email.utils import parsedate_to_datetime

from archond.errors import Unavailable

MAX_HOLD_SECONDS = 24 * 3600


class Undelivered(Unavailable):
    """A plugin, or the service behind a route, did not do as asked."""

    def __init__(
        self,
        message: str,
        *,
        hint: str | None = None,
        retryable: bool = True,
        retry_after: float = 0,
        reached_some: bool = False,
    ) -> None:
        super().__init__(message, hint=hint)
        self.retryable = retryable
        """False when only a change of settings can help."""
        self.retry_after = min(max(retry_after, 0), MAX_HOLD_SECONDS)
        """For how many seconds the service wants to be left alone."""
        self.reached_some = reached_some
        """Some of a route's recipients have the notice, and would get it again with each retry."""


class Unsubscribed(Undelivered):
    """The push service no longer knows this browser."""


def seconds_to_wait(retry_after: str | None) -> float:
    """Read a `Retry-After` header, which holds either seconds or a date."""
    if retry_after is not None:
        with suppress(ValueError, OverflowError):
            if retry_after.isdecimal():
                return int(retry_after)
            return parsedate_to_datetime(retry_after).timestamp() - time.time()
    return 0
