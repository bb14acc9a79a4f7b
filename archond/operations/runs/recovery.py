"""Recovering what a dead process left: automatically if its lock proves it dead, or when asked."""

import os
import time
from functools import partial

from archond import clock
from archond.errors import Conflict, NotFound
from archond.journal import lifecycle, listing, requests, runs
from archond.journal.transaction import Transaction
from archond.log import log
from archond.model.base import View
from archond.model.run import Run
from archond.operations.base import Context, Runtime, operation
from archond.system.owners import is_dead, try_lock

_STARTING_SECONDS = 2


class RecoverPreparation(View, frozen=True):
    receipt_id: str
    binding_id: str
    owner: str


class Recovered(View, frozen=True):
    recovered: bool = True


async def recover(runtime: Runtime) -> None:
    """Fail or resume the runs of this home's dead owners, and start the runs that never began."""
    home = runtime.home
    for owner in await runtime.read(requests.preparers):
        if is_dead(home, owner):
            await runtime.commit(partial(requests.unclaim, owner=owner))
    owned = await runtime.read(partial(listing.owned, home=home.id))
    orphans = [run for run in owned if run.owner and not run.parent_id and is_dead(home, run.owner)]
    for run in orphans:
        await recover_run(runtime, run)
    pending = await runtime.read(partial(listing.pending, home=home.id))
    if runtime.is_daemon:
        # A command that has just admitted a run is about to start it, with its own environment.
        since, recovered = clock.stamp(time.time() - _STARTING_SECONDS), {r.id for r in orphans}
        pending = [run for run in pending if run.last_activity_at < since or run.id in recovered]
    await runtime.start(pending)


async def recover_run(runtime: Runtime, run: Run) -> Run:
    """Stop what an ownerless run left running, and only then let go of its slot."""
    from archond.keeper.stopping import stop_processes

    def its_own(tx: Transaction) -> list[Run]:
        return [each for each in runs.family(tx, runs.get(tx, run.id)) if each.owner == run.owner]

    def settle(tx: Transaction) -> Run:
        for member in its_own(tx):
            lifecycle.lose(tx, member)
        return runs.get(tx, run.id)

    # One at a time, or the slower of two would stop the steps of the attempt that follows.
    while (turn := try_lock(runtime.home.run / "recovery.lock")) is None:
        await runtime.sleep(0.02)
    try:
        if not (lost := await runtime.read(its_own)):
            return await runtime.read(partial(runs.get, run_id=run.id))
        stopped = await runtime.offload(lambda: sum(stop_processes(each.id) for each in lost))
        recovered = await runtime.commit(settle)
    finally:
        os.close(turn)
    log.warning("owner_lost", run_id=run.id, status=recovered.status, processes_stopped=stopped)
    return recovered


@operation("request.recover_preparation", "admin")
async def recover_preparation(context: Context, request: RecoverPreparation) -> Recovered:
    """Hand back a request whose preparer, on another home, is known to have stopped."""

    def unclaim(tx: Transaction) -> Recovered:
        for found in requests.of_receipt(tx, request.receipt_id):
            if found.binding.binding_id != request.binding_id:
                continue
            if not requests.unclaim(tx, request.owner, found.id):
                state = f"being prepared by {found.owner}" if found.owner else found.status
                raise Conflict(f"The request is {state}, not in preparation by {request.owner}")
            return Recovered()
        raise NotFound(f"Receipt {request.receipt_id} has no binding {request.binding_id!r}")

    return await context.runtime.commit(unclaim)
