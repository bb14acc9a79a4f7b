"""Picking up after a process that died: by itself on proof, or else on the operator's word."""

from functools import partial

from archond.errors import Conflict, NotFound
from archond.journal import lifecycle, requests, runs
from archond.journal.transaction import Transaction
from archond.log import log
from archond.model.base import View
from archond.model.run import Run
from archond.operations.base import Context, Runtime, operation
from archond.owner import forget_dead, is_dead


class RecoverPreparation(View, frozen=True):
    receipt_id: str
    binding_id: str
    owner: str


class Recovered(View, frozen=True):
    recovered: bool = True


async def recover(runtime: Runtime) -> None:
    """Settle all that this home's dead owners left behind, and start what never began."""
    home = runtime.home
    for (owner,) in await runtime.read(lambda tx: tx.rows("requests.owners")):
        if is_dead(home, owner):
            await runtime.commit(partial(requests.unclaim, owner=owner))
    owned = await runtime.read(lambda tx: tx.all(Run, "runs.owned", home=home.id))
    orphans = [run for run in owned if run.owner and not run.parent_id and is_dead(home, run.owner)]
    for run in orphans:
        await recover_run(runtime, run)
    await runtime.start(await runtime.read(lambda tx: tx.all(Run, "runs.pending", home=home.id)))
    forget_dead(home)


async def recover_run(runtime: Runtime, run: Run) -> Run:
    """Stop what an ownerless run left running, and only then let go of its slot."""
    from archond.workflow.leftovers import stop_processes

    family = [
        member for member in await runtime.read(partial(runs.family, run=run)) if member.owner
    ]
    stopped = await runtime.offload(lambda: sum(stop_processes(member.id) for member in family))

    def settle(tx: Transaction) -> Run:
        for member in family:
            if member.owner == run.owner:
                lifecycle.lose(tx, member)
        return runs.get(tx, run.id)

    recovered = await runtime.commit(settle)
    log.warning("owner_lost", run_id=run.id, status=recovered.status, processes_stopped=stopped)
    return recovered


@operation("admin")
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
