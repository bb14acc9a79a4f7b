"""One line of a run's log."""

from archond.clock import Timestamp
from archond.model.base import Record


class Row(Record, frozen=True, omit_defaults=True):
    type: str
    """`workflow_` start, resume, pause, complete, cancel or error; `node_` start, complete,
    skipped, pause or error; or what a step said: stdout, stderr, assistant, tool or note."""
    workflow_id: str
    ts: Timestamp
    step: str | None = None
    workflow_name: str | None = None
    content: str | None = None
    error: str | None = None
    duration_ms: int | None = None
    cost_usd: float | None = None
    omitted: int | None = None
    """On a note that stands for the middle of a long output: how many bytes that had."""
    offset: int | None = None
    """Its place in the log, which stays the same when earlier rows are taken out."""

    @property
    def is_event(self) -> bool:
        """Whether it starts or ends something, as opposed to being what a step said."""
        return self.type.startswith(("workflow_", "node_"))
