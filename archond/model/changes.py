"""What a commit tells whoever cares. Each is a prompt to look at the journal, never the facts."""

from msgspec import Struct


class _Change(Struct, frozen=True, tag=True):
    pass


class ReceiptRecorded(_Change, frozen=True):
    source: str


class RequestArrived(_Change, frozen=True):
    """The host has something to prepare."""

    host: str


class LaneChanged(_Change, frozen=True):
    """Something in this lane may be able to start."""

    resource: str
    lane: str


class RunChanged(_Change, frozen=True):
    run_id: str
    status: str


class StepsChanged(_Change, frozen=True):
    run_id: str


class WakeTimeSet(_Change, frozen=True):
    """Something waits for a time, which may be earlier than the one that a daemon sleeps until."""

    home: str | None = None
    """Set for a paused run, which only its own home wakes."""


class CancelRequested(_Change, frozen=True):
    run_id: str


class FinallyOwed(_Change, frozen=True):
    """An ending has made a binding's `finally` due."""


class NoticeOwed(_Change, frozen=True):
    """A route has something to send."""


class TopicChanged(_Change, frozen=True):
    """Something apart from receipts and runs changed, such as a trigger or a subscription."""

    topic: str
    name: str = ""


class Sweep(_Change, frozen=True):
    """Messages may have been lost: look at everything."""


Change = (
    ReceiptRecorded
    | RequestArrived
    | LaneChanged
    | RunChanged
    | StepsChanged
    | WakeTimeSet
    | CancelRequested
    | FinallyOwed
    | NoticeOwed
    | TopicChanged
    | Sweep
)

ROUTINE_SWEEP: list[Change] = [TopicChanged("minute"), Sweep()]
"""What each minute brings, though nothing is known to be lost."""
