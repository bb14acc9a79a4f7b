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
from collections.abc import Container, Iterable
from itertools import groupby
from typing import NamedTuple

from msgspec import field

from archond import clock
from archond.clock import Timestamp
from archond.journal import failures, paths, runs
from archond.journal.transaction import Transaction
from archond.model.base import Record
from archond.model.changes import TopicChanged
from archond.model.receipt import WAITING
from archond.model.run import LIVE, Run

RUNS_DISCARDED = TopicChanged("discarded_runs")

RUNS_AT_ONCE = 50
ROWS_AT_ONCE = 250
_DAY_SECONDS = 24 * 60 * 60


class Cursor(NamedTuple):
    """A position in the list of ended runs, which is ordered by `completed_at` and then `seq`."""

    time: Timestamp = ""
    seq: int = 0

    def days_ago(self) -> float:
        return (time.time() - clock.seconds(self.time)) / _DAY_SECONDS if self.time else math.inf


class _Discarded(Record, frozen=True):
    run: Run


class _ReceiptRow(Record, frozen=True):
    """A receipt, with one of its requests if it has any."""

    seq: int
    received_at: Timestamp
    status: str | None
    host: str | None
    run_id: str | None
    open_failure: str | None


class _PlanSnapshot(Record, frozen=True):
    snapshot: str = field(name="source")


class _PlanRow(Record, frozen=True):
    seq: int
    id: str
    plan: _PlanSnapshot | None


def horizon(
    tx: Transaction, home: str, days: int | None, keep_runs: int | None, now: Timestamp
) -> Cursor:
    """What ended before this is too old, or is not among the newest `keep_runs`."""
    limits = [Cursor()]
    if days is not None:
        limits.append(Cursor(clock.after(now, -days * _DAY_SECONDS)))
    if keep_runs == 0:
        limits.append(Cursor(tx.now))
    elif keep_runs:
        oldest_kept = tx.rows("retention.nth_newest", home=home, newer=keep_runs - 1)
        limits += [Cursor(*row) for row in oldest_kept]
    return max(limits)


def ended_runs(
    tx: Transaction, home: str, after: Cursor, before: Cursor
) -> tuple[list[Run], Cursor | None]:
    """One page of runs that can be deleted, with their children, and the cursor for the next."""
    rows = tx.rows(
        "retention.ended",
        home=home,
        after_time=after.time,
        after_seq=after.seq,
        **before._asdict(),
        limit=RUNS_AT_ONCE,
    )
    ids = [run_id for _, _, run_id in rows if not failures.of_request(tx, run_id)]
    families = [runs.family(tx, runs.get(tx, run_id)) for run_id in ids]
    ended = [family for family in families if not any(run.status in LIVE for run in family)]
    return [run for family in ended for run in family], Cursor(*rows[-1][:2]) if rows else None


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
    tx: Transaction, after: int, before: Timestamp, host: str | None, gone: Container[str]
) -> tuple[list[int], int | None]:
    """One page of old receipts with no waiting request and no run, and `after` for the next.

    Runs in `gone` count as deleted. In a shared journal, another host's requests are its own.
    """

    def is_spent(row: _ReceiptRow) -> bool:
        ours = not tx.database.shared or row.host in (None, host)
        is_over = row.status not in WAITING and row.open_failure is None
        return ours and is_over and (row.run_id is None or row.run_id in gone)

    rows = tx.all(_ReceiptRow, "retention.receipts", after=after, limit=ROWS_AT_ONCE)
    old = [row for row in rows if row.received_at < before]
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
    return bool(tx.run("retention.delete_snapshot", digest=digest, pruner=pruner))
