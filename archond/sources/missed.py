"""The key `missed` of a GitHub trigger or source: where its deliveries can be fetched."""

import re
from typing import Protocol, runtime_checkable
from urllib.parse import urlsplit

from archond.model.duration import check_duration
from archond.model.secret import Credential
from archond.model.signal import Signal
from archond.model.table import Table
from archond.sources.interface import Delivery

_PATH = re.compile(r"/(repos|repositories|orgs|organizations)/.+/hooks/[0-9]+(/deliveries)?/?\Z")
_LOOPBACK = ("localhost", "127.0.0.1", "::1")


class Missed(Table, frozen=True):
    hook: str
    credential: Credential
    every: str = "1m"

    def __post_init__(self) -> None:
        check_duration("missed.every", self.every, "1s", "1d")
        parts = urlsplit(self.hook)
        is_plain = parts.hostname and not (parts.query or parts.fragment or "@" in parts.netloc)
        if not (is_plain and _PATH.search(parts.path)):
            raise ValueError(
                "missed.hook must be the hook's address in GitHub's API, such as "
                "https://api.github.com/repos/OWNER/NAME/hooks/12345"
            )
        # What it answers starts runs, and has no signature that could be checked.
        if parts.scheme != "https" and not (parts.scheme == "http" and parts.hostname in _LOOPBACK):
            raise ValueError("missed.hook must start with https://")

    @property
    def deliveries_url(self) -> str:
        return self.hook.removesuffix("/").removesuffix("/deliveries") + "/deliveries"


@runtime_checkable
class FetchingSource(Protocol):
    """A source whose missed deliveries can be fetched."""

    missed: Missed | None

    def read_unsigned(self, delivery: Delivery) -> Signal:
        """What a delivery would ask for if it were authentic."""
