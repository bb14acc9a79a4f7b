"""All that waits for a time is a row with that time. A daemon sleeps until the earliest."""

from archond.clock import Timestamp
from archond.journal import global_pause, line, rates, requests, spending
from archond.journal.transaction import Transaction
from archond.model.changes import WakeTimeSet


def next_due(tx: Transaction, home: str) -> Timestamp | None:
    """A paused run is its home's to wake. Any host may wake the rest, since that starts nothing."""
    due: Timestamp | None = tx.value("timers.next", home=home)
    return due


def wake_due(tx: Transaction, home: str, *, is_daemon: bool) -> None:
    """Of the paused runs, a command's drain takes up only the retries."""
    global_pause.end(tx, only_if_over=True)
    rates.let_due_through(tx)
    spending.review_due(tx)
    requests.retry_due(tx)
    line.join_due(tx, home, only_retries=not is_daemon)


def retry_all_from(tx: Transaction, source: str) -> list[str]:
    """End the wait of each of a source's retries, as its cause is mended. Gives their ids."""
    unprepared = [each for (each,) in tx.rows("requests.retrying_from", source=source)]
    for request_id in unprepared:
        requests.retry_now(tx, request_id)
    # They only become due, so that however many there are, they join the line a page at a time.
    paused = [each for (each,) in tx.rows("timers.make_retries_due", source=source, now=tx.now)]
    if paused:
        tx.announce(WakeTimeSet())
    return [*unprepared, *paused]


def next_retries(tx: Transaction) -> dict[str, Timestamp]:
    """For each source that has a run or a preparation waiting to be retried, the earliest time."""
    return dict(tx.rows("timers.retries_by_source"))
