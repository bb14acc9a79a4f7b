"""When runs ran, and how they ended, at a cost that does not grow with their number."""

from collections.abc import Sequence

from archond.clock import Timestamp
from archond.journal.transaction import Transaction
from archond.model.base import View
from archond.model.run import RunStatus


class RunSpan(View, frozen=True):
    id: str
    status: RunStatus
    started_at: Timestamp
    completed_at: Timestamp | None
    resumed_at: Timestamp | None
    worked_seconds: float | None


class BusyPeriod(RunSpan, frozen=True):
    """The last run that started in one period, and what is known of the others."""

    period: int
    has_others: bool
    has_failure: bool


def recent(tx: Transaction, source: str, limit: int) -> list[RunSpan]:
    """Newest first."""
    return tx.all(RunSpan, "activity.recent", source=source, limit=limit)


def busy_periods(tx: Transaction, source: str | None, edges: Sequence[int]) -> list[BusyPeriod]:
    """Period `n` has the runs numbered from `edges[n]` to before `edges[n + 1]`."""
    return tx.all(
        BusyPeriod,
        "activity.periods",
        edges="".join(f"{edge:016}" for edge in edges),
        source=source,
        failed_anywhere=None if source else "failed",
    )
