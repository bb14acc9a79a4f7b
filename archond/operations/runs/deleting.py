"""Deleting a run, and removing what deleted and cancelled runs have left behind."""

from functools import partial

from archond.errors import Invalid
from archond.journal import large_inputs, listing, retention, runs
from archond.journal.transaction import Lengthy, Transaction
from archond.operations.base import ById, Context, Nothing, Runtime, operation
from archond.operations.runs.answers import run_to_act_on
from archond.workflow.engine import run_files


@operation("run.delete", "act")
async def delete_run(context: Context, request: ById) -> Nothing:
    """Forget a run that has ended, with its children and their files."""

    def delete(tx: Transaction) -> None:
        run = run_to_act_on(tx, context, request.id)
        if run.parent_id:
            raise Invalid("A child run goes with its parent", hint=f"delete {run.parent_id}")
        for member in runs.family(tx, run):
            retention.discard(tx, member)

    await context.runtime.commit(delete)
    await remove_discarded(context.runtime)
    return Nothing()


async def remove_cancelled_containers(runtime: Runtime) -> int:
    """Give their size. Nothing can write them back, and each may be as large as its folder."""
    found = await runtime.offload(partial(run_files.containers, runtime.home))
    if not found:
        return 0
    cancelled = await runtime.read(partial(listing.cancelled_among, run_ids=list(found)))
    return await runtime.offload(partial(run_files.remove_paths, map(found.__getitem__, cancelled)))


async def remove_discarded(runtime: Runtime) -> int:
    """Remove the files of this home's deleted runs, and give their size."""
    home, size, had_large_inputs = runtime.home, 0, False

    while gone := await runtime.read(partial(retention.discarded, home=home.id)):
        size += await runtime.offload(partial(run_files.remove, home, gone))
        await runtime.commit(partial(retention.note_files_removed, home=home.id, removed=gone))
        had_large_inputs = had_large_inputs or any(run.plan.large_inputs for run in gone)
    if had_large_inputs:
        await remove_unused_inputs(runtime)
    return size


async def remove_unused_inputs(runtime: Runtime) -> None:
    for digest in await runtime.read(large_inputs.unused):
        await runtime.commit(Lengthy(partial(large_inputs.delete_if_unused, digest=digest)))
