"""Deleting history, in pieces so small that deliveries and runs go on beside it."""

from collections.abc import Callable
from contextlib import closing
from functools import partial

from msgspec import field

from archond.clock import Timestamp
from archond.journal import homes, retention, runs
from archond.journal.retention import Cursor
from archond.journal.sqlite import SQLite
from archond.journal.transaction import Transaction
from archond.model.base import View, new_id
from archond.model.retention import Retention
from archond.model.run import Run
from archond.operations.base import Context, Runtime, operation, own_host
from archond.operations.runs.deleting import (
    remove_cancelled_containers,
    remove_discarded,
    remove_unused_inputs,
)
from archond.operations.runs.worktrees import clean_worktrees
from archond.triggers.file import check_triggers
from archond.workflow.engine import run_files

_Page = tuple[list[Run], Cursor | None]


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
    now, is_in_doubt = await runtime.commit(partial(_trusted_time, runtime.home.id, request))
    as_of = now if is_in_doubt and limits.days else None
    pruner = _Pruner(runtime, limits, now, dry_run=dry_run)
    deleted, file_bytes = await pruner.runs()
    if not dry_run:
        file_bytes += await remove_cancelled_containers(runtime)
    receipts = await pruner.receipts()
    snapshots = await pruner.snapshots() if deleted or receipts else 0
    age = pruner.latest_horizon.days_ago()
    worktrees = await clean_worktrees(runtime, older_than_days=age, dry_run=dry_run)
    if not dry_run and (deleted or receipts):
        await remove_unused_inputs(runtime)
        await _shrink_journal(runtime)
    removed = [each.path for each in worktrees if each.removed]
    return Pruned(True, dry_run, deleted, receipts, snapshots, removed, file_bytes, as_of)


def _trusted_time(home: str, request: Prune, tx: Transaction) -> tuple[Timestamp, bool]:
    """The time by which to judge age, and whether it is another than the clock's."""
    now = homes.trusted_time(tx, home, trust_clock=request.trust_clock and not request.dry_run)
    if request.trust_clock:
        now = tx.now
    return now, now != tx.now


class _Pruner:
    def __init__(
        self, runtime: Runtime, limits: Retention, now: Timestamp, *, dry_run: bool
    ) -> None:
        self.latest_horizon = retention.too_old(limits, now)
        self._runtime = runtime
        self._limits = limits
        self._now = now
        self._dry_run = dry_run
        self._spared: set[str] = set()
        """The runs that only the dry run has left."""
        self._last_pruned: dict[str, str] = {}

    async def runs(self) -> tuple[int, int]:
        """How many went, and the size of their files."""
        runtime, binding, count, size = self._runtime, "", 0, 0
        find = partial(
            retention.next_binding, home=runtime.home.id, limits=self._limits, now=self._now
        )
        while found := await runtime.read(partial(find, after=binding)):
            binding, horizon = found
            self.latest_horizon = max(self.latest_horizon, horizon)
            gone, freed = await self._runs_of(binding, horizon)
            count, size = count + gone, size + freed
            await runtime.sleep(0)
        return count, size

    async def _runs_of(self, binding: str, horizon: Cursor) -> tuple[int, int]:
        runtime, home = self._runtime, self._runtime.home
        count = size = 0
        after: Cursor | None = Cursor()
        while after:
            find = partial(
                retention.ended_runs, home=home.id, binding=binding, after=after, before=horizon
            )
            found, after = await runtime.read(find)
            if self._dry_run:
                self._spared.update(run.id for run in found)
                size += await runtime.offload(partial(run_files.measure, home, found))
            elif found:
                # On a full disk this makes room for the commit. A failed run may yet be resumed.
                final = [run for run in found if run.status != "failed" and not run.parent_id]
                size += await runtime.offload(partial(run_files.remove, home, final))
                cleared = {run.id for run in final}
                found, after = await runtime.commit(partial(_delete, find, cleared))
                size += await remove_discarded(runtime)
            count += len(found)
            self._last_pruned |= {
                run.source: run.receipt_id for run in found if run.source and run.receipt_id
            }
        return count, size

    async def receipts(self) -> int:
        source, count = "", 0
        find = partial(
            retention.next_source, limits=self._limits, now=self._now, last_pruned=self._last_pruned
        )
        while found := await self._runtime.read(partial(find, after=source)):
            source, horizon = found
            count += await self._receipts_of(source, horizon)
        return count

    async def _receipts_of(self, source: str, horizon: Cursor) -> int:
        runtime, host = self._runtime, own_host(self._runtime)

        def find(after: int, tx: Transaction) -> tuple[list[int], int | None]:
            return retention.spent_receipts(tx, source, after, horizon, host, self._spared)

        def delete(after: int, tx: Transaction) -> tuple[list[int], int | None]:
            retention.delete_receipts(tx, (found := find(after, tx))[0])
            return found

        count = 0
        after: int | None = 0
        while after is not None:
            spent, following = await runtime.read(partial(find, after))
            if spent and not self._dry_run:
                spent, following = await runtime.commit(partial(delete, after))
            count, after = count + len(spent), following
            await runtime.sleep(0)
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


def _delete(find: Callable[[Transaction], _Page], cleared: set[str], tx: Transaction) -> _Page:
    """`cleared` has the ids of those whose files have gone already."""
    found, after = find(tx)
    for run in found:
        (runs.delete if run.id in cleared else retention.discard)(tx, run)
    return found, after


async def _shrink_journal(runtime: Runtime) -> None:
    """Give SQLite's free pages back to the disk. PostgreSQL's autovacuum does its own."""
    if not runtime.is_shared:
        with closing(await runtime.offload(partial(SQLite, runtime.home.journal))) as journal:
            while await runtime.offload(journal.shrink):
                await runtime.sleep(0.002)  # The daemon's writer gets its turn.
