"""Finding and deleting old runs, receipts and snapshots, a page at a time.

Delivery ids are never deleted, so that a delivery that is sent again can't start twice. Nor is
the run or the receipt of an open failure, so that it can be retried.

A snapshot can go when no waiting request and no run names it. Finding that out takes many
transactions, during which a new request may start to use one. So a pruner first lists every
snapshot in `snapshots_to_prune`, each new use takes its snapshot off that list, and the pruner
deletes only those that are still on it.
"""

import math
import time
from collections.abc import Container, Iterable, Mapping
from itertools import groupby
from typing import NamedTuple

from msgspec import field

from archond import clock
from archond.clock import DAY_SECONDS, Timestamp
from archond.journal import paths, runs
from archond.journal.transaction import Transaction
from archond.model.base import Record
from archond.model.changes import TopicChanged
from archond.model.receipt import WAITING
from archond.model.retention import LAST_RUNS_KEPT, Retention
from archond.model.run import LIVE, Run

RUNS_DISCARDED = TopicChanged("discarded_runs")

RUNS_AT_ONCE = 200
ROWS_AT_ONCE = 500


class Cursor(NamedTuple):
    """A position in the list of ended runs, which is ordered by `completed_at` and then `seq`."""

    time: Timestamp = ""
    seq: int = 0

    def days_ago(self) -> float:
        return (time.time() - clock.seconds(self.time)) / DAY_SECONDS if self.time else math.inf


class _EndedRow(Record, frozen=True):
    completed_at: Timestamp
    seq: int
    is_needed: int
    """By an open failure, or by a `finally` that has yet to run."""
    has_children: int


class _Discarded(Record, frozen=True):
    run: Run


class _ReceiptRow(Record, frozen=True):
    """A receipt, with one of its requests if it has any."""

    seq: int
    received_at: Timestamp
    status: str | None
    host: str | None
    run_id: str | None
    owes_finally: int
    open_failure: str | None


class _PlanSnapshot(Record, frozen=True):
    snapshot: str = field(name="source")


class _PlanRow(Record, frozen=True):
    seq: int
    id: str
    plan: _PlanSnapshot | None


def has_history(tx: Transaction) -> bool:
    return bool(tx.value("retention.has_history"))


def too_old(limits: Retention, now: Timestamp) -> Cursor:
    return Cursor(clock.after(now, -limits.days * DAY_SECONDS) if limits.days else "")


def next_binding(
    tx: Transaction, home: str, after: str, limits: Retention, now: Timestamp
) -> tuple[str, Cursor] | None:
    """The next binding that has ended runs, and its horizon: what ended before that can go.

    Runs that were started by hand count as a binding for each workflow.
    """
    if (binding := tx.value("retention.next_binding", home=home, after=after)) is None:
        return None

    def oldest_of_newest(count: int) -> Cursor:
        if count == 0:
            return Cursor(tx.now)
        found = tx.rows("retention.nth_newest", home=home, binding=binding, newer=count - 1)
        return Cursor(*found[0]) if found else Cursor()

    by_age = min(too_old(limits, now), oldest_of_newest(LAST_RUNS_KEPT))
    by_count = Cursor() if limits.keep_runs is None else oldest_of_newest(limits.keep_runs)
    return binding, max(by_age, by_count)


def next_source(
    tx: Transaction, after: str, limits: Retention, now: Timestamp, last_pruned: Mapping[str, str]
) -> tuple[str, Cursor] | None:
    """The next source, and its horizon: a receipt is old if its time or its `seq` is below that.

    `last_pruned` has the receipt of each source's last pruned run. The horizon follows that too,
    since sources that share a binding never have `keep_runs` runs each.
    """
    if (source := tx.value("retention.next_source", after=after)) is None:
        return None
    time, seq = too_old(limits, now)
    if limits.keep_runs == 0:
        time = tx.now
    elif limits.keep_runs:
        newer = limits.keep_runs - 1
        oldest = tx.value("retention.nth_newest_run_received", source=source, newer=newer)
        time = max(time, oldest or "")
    if limits.keep_receipts:
        newer = limits.keep_receipts - 1
        seq = tx.value("retention.nth_newest_receipt", source=source, newer=newer) or 0
    if source in last_pruned:
        seq = max(seq, tx.value("retention.receipt_after", id=last_pruned[source]) or 0)
    return source, Cursor(time, seq)


def ended_runs(
    tx: Transaction, home: str, binding: str, after: Cursor, before: Cursor
) -> tuple[list[Run], Cursor | None]:
    """One page of runs that can be deleted, with their children, and the cursor for the next."""
    start = {"home": home, "binding": binding, "after_time": after.time, "after_seq": after.seq}
    rows = tx.all(_EndedRow, "retention.ended", **start, **before._asdict(), limit=RUNS_AT_ONCE)
    if not rows:
        return [], None
    found: list[Run] = []
    roots = tx.all(Run, "retention.ended_runs", **start, limit=len(rows))
    for row, root in zip(rows, roots, strict=True):
        family = runs.family(tx, root) if row.has_children else [root]
        if not (row.is_needed or any(run.status in LIVE for run in family)):
            found += family
    return found, Cursor(rows[-1].completed_at, rows[-1].seq)


def discard(tx: Transaction, run: Run) -> None:
    """Delete a run, and note that its home has yet to remove its files."""
    runs.delete(tx, run)
    tx.run("retention.discard", home=run.home, id=run.id, run=run)
    tx.announce(RUNS_DISCARDED)


def discarded(tx: Transaction, home: str) -> list[Run]:
    found = tx.all(_Discarded, "retention.discarded", home=home, limit=RUNS_AT_ONCE)
    return [paths.of_run(each.run, tx.database.home) for each in found]


def note_files_removed(tx: Transaction, home: str, removed: Iterable[Run]) -> None:
    for run in removed:
        tx.run("retention.removed", home=home, id=run.id)


def spent_receipts(
    tx: Transaction, source: str, after: int, before: Cursor, host: str | None, gone: Container[str]
) -> tuple[list[int], int | None]:
    """One page of old receipts with no waiting request and no run, and `after` for the next.

    Runs in `gone` count as deleted. In a shared journal, another host's requests are its own.
    """

    def is_spent(row: _ReceiptRow) -> bool:
        ours = not tx.database.shared or row.host in (None, host)
        is_over = row.status not in WAITING and row.open_failure is None and not row.owes_finally
        return ours and is_over and (row.run_id is None or row.run_id in gone)

    rows = tx.all(_ReceiptRow, "retention.receipts", source=source, after=after, limit=ROWS_AT_ONCE)
    old = [row for row in rows if row.received_at < before.time or row.seq < before.seq]
    spent = [seq for seq, each in groupby(old, lambda row: row.seq) if all(map(is_spent, each))]
    return spent, old[-1].seq if old else None


def delete_receipts(tx: Transaction, seqs: Iterable[int]) -> None:
    """With their requests."""
    for seq in seqs:
        tx.run("retention.delete_receipt", seq=seq)


def snapshots(tx: Transaction) -> set[str]:
    return {digest for (digest,) in tx.rows("retention.snapshots")}


def list_snapshots_to_prune(tx: Transaction, pruner: str) -> None:
    """This replaces the list of any other pruner, which then deletes nothing more."""
    tx.run("retention.clear_snapshots_to_prune")
    tx.run("retention.list_snapshots_to_prune", pruner=pruner)


def snapshots_of_requests(tx: Transaction, after: int) -> tuple[dict[str, str], int | None]:
    """One page of waiting requests' ids, each with its snapshot, and `after` for the next."""
    return _uses(tx.all(_PlanRow, "retention.waiting_plans", after=after, limit=ROWS_AT_ONCE))


def snapshots_of_runs(tx: Transaction, after: int) -> tuple[dict[str, str], int | None]:
    """The same for runs."""
    return _uses(tx.all(_PlanRow, "retention.run_plans", after=after, limit=ROWS_AT_ONCE))


def _uses(rows: list[_PlanRow]) -> tuple[dict[str, str], int | None]:
    return {row.id: row.plan.snapshot for row in rows if row.plan}, rows[-1].seq if rows else None


def delete_snapshot(tx: Transaction, digest: str, pruner: str) -> bool:
    """False if it has been used since this pruner listed it."""
    return bool(tx.changed("retention.delete_snapshot", digest=digest, pruner=pruner))
