"""Which rows have had their time, a few at a time. Delivery ids are never among them."""

import math
import time
from collections.abc import Container
from itertools import groupby
from typing import NamedTuple

from archond import clock
from archond.clock import Timestamp
from archond.journal import runs
from archond.journal.transaction import Transaction
from archond.model.base import Record
from archond.model.changes import TopicChanged
from archond.model.receipt import WAITING
from archond.model.run import LIVE, Run

RUNS_DISCARDED = TopicChanged("discarded_runs")

RUNS_AT_ONCE = 50
ROWS_AT_ONCE = 250
_DAY_SECONDS = 24 * 60 * 60


class Mark(NamedTuple):
    """A place in the order in which runs ended."""

    time: Timestamp = ""
    seq: int = 0

    def days_ago(self) -> float:
        return (time.time() - clock.seconds(self.time)) / _DAY_SECONDS if self.time else math.inf


class _Discarded(Record, frozen=True):
    run: Run


class _Outcome(Record, frozen=True):
    """A receipt, with one of its requests if it has any."""

    seq: int
    received_at: Timestamp
    status: str | None
    host: str | None
    run_id: str | None


class _Captured(Record, frozen=True):
    source: str


class SourceUse(Record, frozen=True):
    seq: int
    id: str
    plan: _Captured | None


def horizon(tx: Transaction, home: str, days: int | None, keep_runs: int | None) -> Mark:
    """History before this is past one limit or the other."""
    marks = [Mark()]
    if days is not None:
        marks.append(Mark(clock.stamp(clock.seconds(tx.now) - days * _DAY_SECONDS)))
    if keep_runs == 0:
        marks.append(Mark(tx.now))
    elif keep_runs:
        oldest_kept = tx.rows("retention.nth_newest", home=home, newer=keep_runs - 1)
        marks += [Mark(*row) for row in oldest_kept]
    return max(marks)


def ended_runs(
    tx: Transaction, home: str, after: Mark, before: Mark
) -> tuple[list[Run], Mark | None]:
    """The next runs that can go, with their children, and where to go on from."""
    rows = tx.rows(
        "retention.ended",
        home=home,
        after_time=after.time,
        after_seq=after.seq,
        **before._asdict(),
        limit=RUNS_AT_ONCE,
    )
    families = [runs.family(tx, runs.get(tx, run_id)) for _, _, run_id in rows]
    ended = [family for family in families if not any(run.status in LIVE for run in family)]
    return [run for family in ended for run in family], Mark(*rows[-1][:2]) if rows else None


def discard(tx: Transaction, run: Run) -> None:
    """Delete a run. Its home removes its files, now or after a crash."""
    runs.delete(tx, run)
    tx.run("retention.discard", home=run.home, id=run.id, run=run)
    tx.announce(RUNS_DISCARDED)


def discarded(tx: Transaction, home: str) -> list[Run]:
    found = tx.all(_Discarded, "retention.discarded", home=home, limit=RUNS_AT_ONCE)
    return [each.run for each in found]


def spent_receipts(
    tx: Transaction, after: int, before: Timestamp, host: str | None, gone: Container[str]
) -> tuple[list[int], int | None]:
    """The next old receipts of which nothing waits and no run is left, and where to go on from.

    Runs in `gone` count as deleted. In a shared journal, another host's requests are its own.
    """

    def is_spent(row: _Outcome) -> bool:
        ours = not tx.database.shared or row.host in (None, host)
        return ours and row.status not in WAITING and (row.run_id is None or row.run_id in gone)

    rows = tx.all(_Outcome, "retention.receipts", after=after, limit=ROWS_AT_ONCE)
    old = [row for row in rows if row.received_at < before]
    spent = [seq for seq, each in groupby(old, lambda row: row.seq) if all(map(is_spent, each))]
    return spent, old[-1].seq if old else None
