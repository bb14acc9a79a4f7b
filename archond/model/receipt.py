"""The durable record of a signal, and of each run that it asks for."""

from typing import Literal

from archond.clock import Timestamp
from archond.model.admission import Blocker
from archond.model.base import Record, View
from archond.model.binding import Binding
from archond.model.plan import Plan
from archond.model.signal import Miss, Outcome, Rule, SourceActor
from archond.model.values import Inputs

RequestStatus = Literal[
    "pending",
    "preparing",
    "queued",
    "admitted",
    "skipped",
    "withdrawn",
    "rejected",
    "coalesced",
    "superseded",
]
UNPREPARED: tuple[RequestStatus, ...] = ("pending", "preparing")
WAITING: tuple[RequestStatus, ...] = (*UNPREPARED, "queued")
"""The statuses of a request that stands in line. All others are final."""


class Receipt(Record, frozen=True):
    seq: int
    id: str
    source: str
    delivery_id: str | None
    digest: str
    received_at: Timestamp
    occurred_at: Timestamp | None
    actor: SourceActor | None
    outcome: Outcome
    reason: str | None
    misses: list[Miss]
    replay_of: str | None


class Request(Record, frozen=True):
    id: str
    """Also the id of its run."""
    receipt_id: str
    source: str
    host: str
    lane: str
    status: RequestStatus
    binding: Binding
    revision: str
    event_inputs: Inputs
    rules: list[Rule]
    large_inputs: dict[str, str] = {}
    """As in `Plan`, for `event_inputs`."""
    item: str | None = None
    """As in `Signal`."""
    by_event: int = 0
    """As in `Signal`. A replay is the operator's."""
    pushed_ref: str | None = None
    """As in `Signal`."""
    owner: str | None = None
    """Who is preparing it."""
    plan: Plan | None = None
    error: str | None = None
    reason: str | None = None
    blocker: Blocker | None = None
    """What it was skipped for, coalesced into or superseded by."""
    failing_since: Timestamp | None = None
    retry_at: Timestamp | None = None
    """Set while its preparation, which failed for `reason`, waits to be tried again."""
    finally_error: str | None = None
    """Why its binding's `finally` failed, after its last ending."""

    @property
    def awaits_preparation(self) -> bool:
        return self.status in UNPREPARED and self.retry_at is None

    @property
    def keeps_order(self) -> bool:
        """Whether it must not run after a later one, as it could put an old version back."""
        return bool(self.pushed_ref) or (self.binding.order_matters and self.binding.capacity == 1)


class Accepted(Record, frozen=True):
    """What a sender is told, once the receipt is durable."""

    receipt_id: str
    status: Literal["queued", "coalesced", "duplicate", "unmatched"]
    request_id: str | None = None
    """The first request that will do the work."""


class ReceiptSummary(View, frozen=True):
    id: str
    source_instance_id: str
    delivery_id: str | None
    outcome: Outcome
    reason: str | None
    received_at: Timestamp
