"""Work that a signal asked for, and that has failed or could not start."""

from archond.clock import Timestamp
from archond.model.base import View


class OpenFailure(View, frozen=True):
    """It stays open until the same work completes, or a person dismisses it."""

    request_id: str
    """Also the id of its run, if it has one."""
    receipt_id: str
    source: str
    item: str
    """The poll's item or the file that it was about. Without one, a lane has one open failure."""
    subject: str
    """That of the alert which stands for it."""
    failed_at: Timestamp
    error: str
