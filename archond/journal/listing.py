"""Finding and counting runs and receipts. Nothing here changes one."""

from collections.abc import Iterable
from typing import Literal

from msgspec.structs import asdict, replace

from archond.clock import Timestamp
from archond.journal.transaction import Transaction
from archond.model.base import Record
from archond.model.receipt import Receipt
from archond.model.run import Run, RunStatus
from archond.model.step import Step

Numbered = Literal["runs", "receipts"]

_NO_END = 2**62


class RunCriteria(Record, frozen=True):
    """Which runs to list. None lets all through."""

    workflow: str | None = None
    source: str | None = None
    user_id: str | None = None
    project: str | None = None
    status: RunStatus | None = None
    from_seq: int = 0
    to_seq: int = _NO_END

    def parameters(self) -> dict[str, object]:
        """For `runs.page`. The filter whose index it uses is passed as `by_…` or `failed_…`.

        Failures have indexes by source and by workflow. Most runs complete, so any other status
        narrows best. Otherwise the first filter that is given does.
        """
        names = ("source", "workflow", "user_id", "project", "status")
        filters = {name: getattr(self, name) for name in names}
        first = next((name for name in names[:3] if filters[name] is not None), None)
        indexes: dict[str, object]
        if self.status == "failed" and first in ("source", "workflow"):
            indexes = {f"failed_{first}": filters.pop(first)}
        elif first and self.status in (None, "completed"):
            indexes = {f"by_{first}": filters.pop(first)}
        else:
            indexes = {f"by_{name}": filters.pop(name) for name in ("project", "status")}
        unused = [*names, *(f"by_{name}" for name in names), "failed_source", "failed_workflow"]
        bounds = {"from_seq": self.from_seq, "to_seq": self.to_seq}
        return dict.fromkeys([*unused, "like"]) | filters | indexes | bounds


class ReceiptCriteria(Record, frozen=True):
    source: str | None = None
    from_seq: int = 0
    to_seq: int = _NO_END


def find(tx: Transaction, run_id: str) -> Run | None:
    """By its whole id."""
    return tx.one(Run, "runs.by_id", id=run_id)


def page(tx: Transaction, criteria: RunCriteria, limit: int) -> list[Run]:
    """Newest first."""
    return tx.all(Run, "runs.page", **criteria.parameters(), limit=limit)


def seq_of(tx: Transaction, run: Run) -> int:
    return int(tx.value("runs.seq_of", id=run.id))


def seqs(tx: Transaction, table: Numbered = "runs") -> range:
    """Runs and receipts are numbered in the order of their times. Deleted ones leave gaps."""
    ((first, last),) = tx.rows("runs.seq_range" if table == "runs" else "receipts.seq_range")
    return range(first, last + 1)


def first_since(tx: Transaction, since: Timestamp, numbers: range, table: Numbered = "runs") -> int:
    """The number from which they have that time or a later. An index would cost each start."""
    query = "runs.first_since" if table == "runs" else "receipts.first_since"
    return int(tx.value(query, since=since, low=numbers.start, size=len(numbers)))


def seqs_between(
    tx: Transaction,
    table: Numbered,
    since: Timestamp | None,
    until: Timestamp | None,
    before: int | None = None,
) -> tuple[int, int]:
    """The first number in that time, and the one after the last that is also below `before`."""
    low, high = (
        first_since(tx, at, seqs(tx, table), table) if at else None for at in (since, until)
    )
    return low or 0, min(each for each in (high, before, _NO_END) if each is not None)


def sample(tx: Transaction, numbers: range, size: int) -> list[Run]:
    """Runs that are spread evenly over these numbers."""
    spread = {numbers[len(numbers) * n // size] for n in range(size if numbers else 0)}
    found = (run for seq in spread for run in tx.all(Run, "runs.first_from", seq=seq))
    return list({run.id: run for run in found}.values())


def of_source(
    tx: Transaction, source: str, *, failed: bool = False, before: int | None = None, limit: int
) -> list[tuple[str, int, Timestamp]]:
    """The id, number and start of its newest runs. One that waits for a retry has failed too."""
    query = "runs.failed_of_source" if failed else "runs.of_source"
    rows = tx.rows(query, source=source, before=before, limit=limit)
    return [(run_id, number, started_at) for run_id, number, started_at in rows]


def counts(tx: Transaction, project: str | None = None) -> dict[str, int]:
    """How many runs have each status."""
    return dict(tx.rows("runs.counts", project=project))


def projects(tx: Transaction) -> list[str]:
    """Every project that has ever had a run."""
    return [project for (project,) in tx.rows("isolation.projects")]


def step_previews(tx: Transaction, run_id: str, length: int) -> list[Step]:
    """A run's steps, without their memos, and with only the start of each output."""
    return tx.all(Step, "runs.step_previews", run_id=run_id, length=length)


def steps_to_show(tx: Transaction, run_id: str, length: int) -> list[Step]:
    """The same, with the memos of skipped steps, which say why."""
    from archond.journal import memos

    rows = tx.rows("runs.skipped_memos", run_id=run_id)
    why = {path: memos.decode(kind, memo) for path, kind, memo in rows}
    steps = step_previews(tx, run_id, length)
    return [replace(step, memo=why.get(step.path, step.memo)) for step in steps]


def ancestors(tx: Transaction, run: Run) -> list[Run]:
    """Its parent first."""
    parent = find(tx, run.parent_id) if run.parent_id else None
    return [parent, *ancestors(tx, parent)] if parent else []


def asking(tx: Transaction, project: str | None) -> list[Run]:
    """The runs that wait for a person, oldest first."""
    return tx.all(Run, "runs.asking", project=project)


def count_asking(tx: Transaction) -> int:
    return int(tx.value("health.questions"))


def awaiting(tx: Transaction, event: str) -> list[Run]:
    """The runs that are paused until this event is signalled."""
    return tx.all(Run, "runs.awaiting", event=event)


def owned(tx: Transaction, home: str) -> list[Run]:
    """A home's runs that a process executes, or has reserved."""
    return tx.all(Run, "runs.owned", home=home)


def pending(tx: Transaction, home: str) -> list[Run]:
    """A home's runs that are admitted, and that no process has claimed yet."""
    return tx.all(Run, "runs.pending", home=home)


def live(tx: Transaction, home: str) -> list[Run]:
    """A home's runs that have not ended."""
    return tx.all(Run, "isolation.live", home=home)


def cancelled_among(tx: Transaction, run_ids: Iterable[str]) -> list[str]:
    found = (tx.one(Run, "runs.by_id", id=run_id) for run_id in run_ids)
    return [run.id for run in found if run and run.status == "cancelled"]


def receipts(tx: Transaction, criteria: ReceiptCriteria, limit: int) -> list[Receipt]:
    """Newest first."""
    return tx.all(Receipt, "receipts.page", **asdict(criteria), limit=limit)


def replays(tx: Transaction, receipt_id: str, limit: int) -> list[Receipt]:
    """The newest receipts that replay or retry this one."""
    return tx.all(Receipt, "receipts.replays", id=receipt_id, limit=limit)
