"""Finding and counting runs and receipts. Nothing here changes one."""

from bisect import bisect_left

from archond.clock import Timestamp
from archond.journal.transaction import Transaction
from archond.model.receipt import Receipt
from archond.model.run import Run, RunStatus
from archond.model.step import Step


def find(tx: Transaction, run_id: str) -> Run | None:
    """By its whole id."""
    return tx.one(Run, "runs.by_id", id=run_id)


def page(
    tx: Transaction,
    *,
    workflow: str | None,
    source: str | None,
    user_id: str | None,
    project: str | None,
    status: RunStatus | None,
    before: str | None,
    limit: int,
    since: Timestamp | None = None,
    until: Timestamp | None = None,
) -> list[Run]:
    """The newest runs that are older than the run `before`. A filter of None lets all through."""
    filters = _narrowest_first(
        source=source, workflow=workflow, user_id=user_id, project=project, status=status
    )
    from_seq, to_seq = (first_started(tx, at) if at else None for at in (since, until))
    return tx.all(
        Run, "runs.page", **filters, before=before, from_seq=from_seq, to_seq=to_seq, limit=limit
    )


def seqs(tx: Transaction) -> range:
    """Runs are numbered in the order in which they started. Deleted ones leave gaps."""
    ((first, last),) = tx.rows("runs.seq_range")
    return range(first, last + 1)


def first_started(tx: Transaction, since: Timestamp) -> int:
    """The number from which runs started at that time or later. An index would cost each start."""
    numbers = seqs(tx)
    return numbers.start + bisect_left(
        numbers, since, key=lambda seq: tx.value("runs.start_from", seq=seq)
    )


def sample(tx: Transaction, numbers: range, size: int) -> list[Run]:
    """Runs that are spread evenly over these numbers."""
    spread = {numbers[len(numbers) * n // size] for n in range(size if numbers else 0)}
    found = (run for seq in spread for run in tx.all(Run, "runs.first_from", seq=seq))
    return list({run.id: run for run in found}.values())


def _narrowest_first(**filters: str | None) -> dict[str, str | None]:
    """Choose the filter whose index the query uses, by passing it as `by_<name>`.

    Most runs complete, so any other status narrows best. Otherwise the first filter given does.
    """
    narrow = (name for name in ("source", "workflow", "user_id") if filters[name] is not None)
    best = next(narrow, None) if filters["status"] in (None, "completed") else None
    indexed = (best,) if best else ("project", "status")
    names = [*filters, *(f"by_{name}" for name in filters)]
    given = {f"by_{name}" if name in indexed else name: value for name, value in filters.items()}
    return dict.fromkeys(names) | given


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


def receipts(tx: Transaction, source: str | None, before: int | None, limit: int) -> list[Receipt]:
    """The newest receipts whose `seq` is below `before`."""
    return tx.all(Receipt, "receipts.page", source=source, before=before, limit=limit)
