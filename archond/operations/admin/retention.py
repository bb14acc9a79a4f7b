"""Deleting history, in pieces so small that deliveries and runs go on beside it."""

from collections.abc import Callable
from contextlib import closing
from functools import partial

from msgspec import field

from archond.clock import Timestamp
from archond.journal import homes, retention
from archond.journal.retention import Cursor
from archond.journal.sqlite import SQLite
from archond.journal.transaction import Transaction
from archond.model.base import View, new_id
from archond.model.run import Run
from archond.operations.base import Context, Runtime, operation, own_host
from archond.operations.runs.files import remove_discarded, remove_unused_inputs
from archond.operations.runs.worktrees import clean_worktrees
from archond.triggers.file import Retention, check_triggers
from archond.workflow.engine import run_files


class Prune(View, frozen=True):
    dry_run: bool = False
    trust_clock: bool = False
    """Go by the clock even if it has jumped ahead."""


class Pruned(View, frozen=True):
    configured: bool
    """False without `[retention]`, when nothing is deleted."""
    dry_run: bool
    runs: int = 0
    receipts: int = 0
    snapshots: int = field(name="sources", default=0)
    worktrees: list[str] = []
    file_bytes: int = 0
    """Of the runs' logs and artifacts."""
    as_of: Timestamp | None = None
    """Set while the clock is in doubt, to the time by which age was judged instead."""


@operation("retention.prune", "admin")
async def prune(context: Context, request: Prune) -> Pruned:
    """Delete what `[retention]` no longer keeps of this home's history."""
    runtime, dry_run = context.runtime, request.dry_run
    # Strictly: the half-saved edit may be the very one that asks to keep more.
    if (limits := check_triggers(runtime.home).retention) is None:
        return Pruned(configured=False, dry_run=dry_run)
    horizon, as_of = await runtime.commit(partial(_horizon, runtime.home.id, limits, request))
    pruner = _Pruner(runtime, horizon, dry_run=dry_run)
    runs, file_bytes = await pruner.runs()
    receipts = await pruner.receipts()
    snapshots = await pruner.snapshots() if runs or receipts else 0
    worktrees = await clean_worktrees(runtime, older_than_days=horizon.days_ago(), dry_run=dry_run)
    if not dry_run and (runs or receipts):
        await remove_unused_inputs(runtime)
        await _shrink_journal(runtime)
    removed = [each.path for each in worktrees if each.removed]
    return Pruned(True, dry_run, runs, receipts, snapshots, removed, file_bytes, as_of)


def _horizon(
    home: str, limits: Retention, request: Prune, tx: Transaction
) -> tuple[Cursor, Timestamp | None]:
    now = homes.trusted_time(tx, home, trust_clock=request.trust_clock and not request.dry_run)
    if request.trust_clock:
        now = tx.now
    as_of = now if limits.days is not None and now != tx.now else None
    return retention.horizon(tx, home, limits.days, limits.keep_runs, now), as_of


class _Pruner:
    def __init__(self, runtime: Runtime, horizon: Cursor, *, dry_run: bool) -> None:
        self._runtime = runtime
        self._horizon = horizon
        self._dry_run = dry_run
        self._spared: set[str] = set()
        """The runs that only the dry run has left."""

    async def runs(self) -> tuple[int, int]:
        """How many went, and the size of their files."""
        runtime, home = self._runtime, self._runtime.home
        count = size = 0
        after: Cursor | None = Cursor()
        while after:
            find = partial(retention.ended_runs, home=home.id, after=after, before=self._horizon)
            found, after = await runtime.read(find)
            if self._dry_run:
                self._spared.update(run.id for run in found)
                size += await runtime.offload(partial(run_files.measure, home, found))
            elif found:
                # On a full disk this makes room for the commit. A failed run may yet be resumed.
                final = [run for run in found if run.status != "failed" and not run.parent_id]
                size += await runtime.offload(partial(run_files.remove, home, final))
                found, after = await runtime.commit(partial(_discard, find))
                size += await remove_discarded(runtime)
            count += len(found)
        return count, size

    async def receipts(self) -> int:
        host = own_host(self._runtime)

        def delete(after: int, tx: Transaction) -> tuple[list[int], int | None]:
            found = retention.spent_receipts(tx, after, self._horizon.time, host, self._spared)
            if not self._dry_run:
                retention.delete_receipts(tx, found[0])
            return found

        transact = self._runtime.read if self._dry_run else self._runtime.commit
        count = 0
        after: int | None = 0
        while after is not None:
            spent, after = await transact(partial(delete, after))
            count += len(spent)
            await self._runtime.sleep(0)
        return count

    async def snapshots(self) -> int:
        """Those that no waiting request and no run, of any home, still uses."""
        runtime, pruner = self._runtime, new_id()
        if not self._dry_run:
            await runtime.commit(partial(retention.list_snapshots_to_prune, pruner=pruner))
        unused = await runtime.read(retention.snapshots)
        # In this order, a request that becomes a run meanwhile is seen as one or the other.
        for page in (retention.snapshots_of_requests, retention.snapshots_of_runs):
            after: int | None = 0
            while unused and after is not None:
                uses, after = await runtime.read(partial(page, after=after))
                unused -= {digest for user, digest in uses.items() if user not in self._spared}
                await runtime.sleep(0)
        if self._dry_run:
            return len(unused)
        delete = partial(retention.delete_snapshot, pruner=pruner)
        return sum([await runtime.commit(partial(delete, digest=digest)) for digest in unused])


def _discard(
    find: Callable[[Transaction], tuple[list[Run], Cursor | None]], tx: Transaction
) -> tuple[list[Run], Cursor | None]:
    found, after = find(tx)
    for run in found:
        retention.discard(tx, run)
    return found, after


async def _shrink_journal(runtime: Runtime) -> None:
    """Give SQLite's free pages back to the disk. PostgreSQL's autovacuum does its own."""
    if not await runtime.read(lambda tx: tx.database.shared):
        with closing(await runtime.offload(partial(SQLite, runtime.home.journal))) as journal:
            while await runtime.offload(journal.shrink):
                await runtime.sleep(0.002)  # The daemon's writer gets its turn.
