"""`archon pause`, which holds for every host of the journal. The admission rule heeds it."""

from archond import clock
from archond.journal import line
from archond.journal.transaction import Transaction
from archond.model.changes import TopicChanged, WakeTimeSet
from archond.model.global_pause import GlobalPause

PAUSE_CHANGED = TopicChanged("pause")


def current(tx: Transaction) -> GlobalPause | None:
    return tx.one(GlobalPause, "global_pause.current", now=tx.now)


def begin(tx: Transaction, seconds: float | None) -> GlobalPause:
    """Pausing again only changes the end."""
    since = before.since if (before := current(tx)) else tx.now
    until = None if seconds is None else clock.after(tx.now, seconds)
    tx.run("global_pause.begin", since=since, until=until)
    tx.announce(PAUSE_CHANGED)
    tx.announce(WakeTimeSet())
    return GlobalPause(since, until)


def end(tx: Transaction, *, only_if_over: bool = False) -> None:
    if tx.changed("global_pause.end", if_over_at=tx.now if only_if_over else None):
        tx.announce(PAUSE_CHANGED)
        tx.run("requests.retry_all_at", now=tx.now)
        tx.announce(WakeTimeSet())
        for lane in line.busy_lanes(tx):
            tx.announce(lane)
