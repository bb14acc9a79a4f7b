"""A binding's `finally`, from the ending that makes it due until it has been run."""

from typing import Literal

from archond.clock import Timestamp
from archond.model.admission import Blocker
from archond.model.base import Record
from archond.model.receipt import RequestStatus
from archond.model.step import Step

EndStatus = Literal["completed", "failed", "cancelled"]

WITHOUT_A_RUN: dict[RequestStatus, EndStatus] = {
    "rejected": "failed",
    "withdrawn": "cancelled",
    "superseded": "cancelled",
}
"""A request that is skipped or coalesced has none: it leaves the work to another."""


class FinallyCommand(Record, frozen=True, kw_only=True):
    id: str
    """A failed run that is resumed ends twice, and each ending has a command of its own."""
    request_id: str
    """Also the id of its run, if it had one."""
    status: EndStatus
    host: str
    home: str | None = None
    """That of its run, if it had one."""
    resource: str
    lane: str
    checkout: str | None = None
    since: Timestamp
    """When it became due, or was last claimed."""
    owner: str | None = None
    step: Step | None = None
    """Set once it may have been started."""

    @property
    def execution_name(self) -> str:
        """By which the keeper knows it."""
        return f"finally-{self.id}"

    @property
    def as_blocker(self) -> Blocker:
        return Blocker("run" if self.home else "request", self.request_id)

    def is_for(self, home: str, host: str | None) -> bool:
        return self.home == home if self.home else self.host == host
