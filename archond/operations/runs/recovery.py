"""Recovering what a dead process left: automatically if its lock proves it dead, or when asked."""

import os
import time
from contextlib import closing, suppress
from functools import partial
from pathlib import Path
from typing import NamedTuple

from archond import clock
from archond.blocking import waiting
from archond.blocking.jobs import Job
from archond.config.home import Home
from archond.errors import Conflict, NotFound
from archond.journal import finally_commands, lifecycle, listing, receipts, requests, runs
from archond.journal.transaction import Transaction
from archond.keeper import records
from archond.log import log
from archond.model.base import View
from archond.model.run import Run
from archond.model.step import Step
from archond.operations.base import Context, Runtime, operation
from archond.system.locks import is_locked, try_lock
from archond.system.marks import Mark
from archond.system.owners import is_dead

_STARTING_SECONDS = 2
_LETTING_GO_SECONDS = 1
_CLEARING_SECONDS = 30
_OWNER_DIED = "the process that executed this run died"


class RecoverPreparation(View, frozen=True):
    receipt_id: str
    binding_id: str
    owner: str


class Recovered(View, frozen=True):
    recovered: bool = True


async def recover(runtime: Runtime) -> None:
    """Take over or fail the runs of this home's dead owners, and start those that never began."""
    home = runtime.home
    for owner in await runtime.read(requests.preparers):
        if is_dead(home, owner):
            await runtime.commit(partial(requests.unclaim, owner=owner))
    for run in await runtime.read(partial(listing.owned, home=home.id)):
        if run.owner and not run.parent_id and is_dead(home, run.owner):
            await recover_run(runtime, run)
    pending = await runtime.read(partial(listing.pending, home=home.id))
    if runtime.is_daemon:
        # A command that has just admitted a run is about to start it, with its own environment.
        since = clock.stamp(time.time() - _STARTING_SECONDS)
        pending = [run for run in pending if run.last_activity_at < since]
    await runtime.start(pending)


async def recover_run(runtime: Runtime, lost: Run, *, proof: str | None = None) -> Run:
    """Deal with a run that nobody executes, though it has an owner, and start it if it can go on.

    If the keeper's records account for its steps, a daemon becomes its owner, and a command makes
    it pending once none of them runs. Otherwise, or on `proof` that they don't, its processes are
    stopped, and only then does it let go of its slot.
    """
    from archond.keeper.launching import require_answering
    from archond.keeper.stopping import stop

    home = runtime.home

    def look(tx: Transaction) -> list[_Member]:
        family = runs.family(tx, runs.get(tx, lost.id))
        if family[-1].owner != lost.owner:  # Another process has recovered it first.
            return []
        return [_Member(run, runs.steps(tx, run.id)) for run in family if run.owner]

    def stop_all() -> int:
        return sum(len(stop(Mark(each.run.id)).names) for each in members)

    def settle(tx: Transaction) -> Run:
        for member in members:
            lifecycle.lose(tx, member.run, why)
        return runs.get(tx, lost.id)

    # A keeper that is behind may yet start a step of which it has no record so far.
    await runtime.offload(partial(require_answering, home))
    # One at a time, or the slower of two would stop the steps of the attempt that follows.
    while (turn := try_lock(home.run / "recovery.lock")) is None:
        await runtime.sleep(0.02)
    try:
        if not (members := await runtime.read(look)):
            return await runtime.read(partial(runs.get, run_id=lost.id))
        if not (why := proof or await runtime.offload(partial(_why_lost, home, members)) or ""):
            return await _hand_over(runtime, [each.run for each in members])
        stopped = await runtime.offload(stop_all)
        notes = await _clear_up_turns([each.run for each in members])
        await runtime.offload(partial(_end_logs, home, members, why, notes))
        recovered = await runtime.commit(settle)
    finally:
        os.close(turn)
    await remove_old_records(runtime)
    tell = log.info if recovered.status == "cancelled" else log.warning  # Then nothing was lost.
    tell("owner_lost", run_id=lost.id, why=why, status=recovered.status, processes_stopped=stopped)
    await runtime.start([recovered] if recovered.status == "pending" else [])
    return recovered


async def stop_abandoned(runtime: Runtime) -> None:
    """Stop what the keeper still runs for runs that another host gave up while no daemon ran."""
    from archond.keeper.stopping import stop

    if run_ids := await runtime.offload(partial(runs_in_keeper, runtime.home)):
        for run_id in await runtime.read(partial(listing.cancelled_among, run_ids=run_ids)):
            stopped = await runtime.offload(partial(stop, Mark(run_id)))
            log.warning("abandoned_run_stopped", run_id=run_id, processes=len(stopped.names))


def runs_in_keeper(home: Home) -> set[str]:
    """Those for which it runs a step or a `finally`. While a daemon runs, all that it executes."""
    return {path.stem for path in filter(is_locked, home.records.glob("*.*"))}


async def remove_old_records(runtime: Runtime) -> None:
    """Those of executions that have ended, which a daemon or a keeper died before removing."""
    home = runtime.home

    def live(tx: Transaction) -> list[str]:
        executing = [*listing.owned(tx, home.id), *listing.pending(tx, home.id)]
        names = [run.execution_name for run in executing]
        return names + [each.execution_name for each in finally_commands.claimed(tx)]

    if found := await runtime.offload(lambda: list(home.records.glob("*"))):
        for path in set(found) - {home.records / name for name in await runtime.read(live)}:
            await runtime.offload(partial(records.remove_unless_held, path))


def is_with_keeper(home: Home, run_id: str) -> bool:
    """Whether the run goes on, or will, although its owner has gone."""
    return any(records.why_lost(path) is None for path in home.records.glob(f"{run_id}.*"))


def without_owner(home: Home, run_id: str, owner: str) -> str | None:
    """For a person: what becomes of a running run, if its owner has gone."""
    if not is_dead(home, owner):
        return None
    if records.idle_since(list(home.records.glob(f"{run_id}.*"))) is None:
        return "goes on in the keeper, without a daemon"
    return "waits for a daemon" if is_with_keeper(home, run_id) else "has lost its owner"


class _Member(NamedTuple):
    run: Run
    steps: list[Step]


def _why_lost(home: Home, members: list[_Member]) -> str | None:
    """The root comes last. A command keeps no records, since its steps end with it."""
    root = members[-1].run
    if root.status != "running" or root.cancel_requested_at:
        return _OWNER_DIED
    for run, steps in members:
        if (record := home.records / run.execution_name).exists():
            if why := records.why_lost(record):
                return why
        elif any(step.memo.execution == run.execution or step.state == "running" for step in steps):
            return _OWNER_DIED
        elif run is root and not (run.receipt_id or run.host):
            return _OWNER_DIED  # Whoever ran it by hand and killed it does not expect it back.
    return None


async def _clear_up_turns(lost: list[Run]) -> dict[str, list[str]]:
    """Make what their agents left harmless, and give each run's notes.

    A folder that hangs holds up no recovery. If that fails, the run's next turn tries again.
    """
    if not (with_agents := [run for run in lost if run.plan.uses_agents]):
        return {}
    from archond.workflow.sandbox.aftermath import clear_up_lost

    notes: dict[str, list[str]] = {}

    def clear_up(run: Run) -> None:
        notes[run.id] = clear_up_lost(Path(run.agents_path))

    jobs = waiting.start([Job(partial(clear_up, run)) for run in with_agents])
    await waiting.settle(jobs, within=_CLEARING_SECONDS)
    return notes


def _end_logs(home: Home, members: list[_Member], why: str, notes: dict[str, list[str]]) -> None:
    """Give each log the last row that its owner never wrote, once no keeper adds to it."""
    from archond.keeper.log_file import LogFile
    from archond.model.log_row import Row

    deadline = time.monotonic() + _LETTING_GO_SECONDS
    for run, steps in members:
        record = home.records / run.execution_name
        if not any(step.state == "running" for step in steps):
            continue
        while is_locked(record) and time.monotonic() < deadline:
            time.sleep(0.02)
        kind, error = "workflow_error", f"{lifecycle.OWNER_LOST}: {why}"
        if members[-1].run.cancel_requested_at:
            kind, error = "workflow_cancel", "stopped"
        row = Row(kind, run.id, clock.now(), workflow_name=run.plan.workflow_name, error=error)
        with suppress(OSError):
            if not is_locked(record):
                with closing(LogFile(Path(run.transcript_path))) as file:
                    for note in notes.get(run.id, ()):
                        file.add(Row("note", run.id, row.ts, content=note))
                    file.add(row)


async def _hand_over(runtime: Runtime, members: list[Run]) -> Run:
    root = members[-1]
    owner = runtime.owner if runtime.is_daemon and not root.detach else None
    paths = [runtime.home.records / run.execution_name for run in members]
    idle_since = await runtime.offload(partial(records.idle_since, paths))
    if owner is None and idle_since is None:
        return root
    log.info("run_taken_over", run_id=root.id)
    if run := await runtime.commit(lambda tx: lifecycle.hand_over(tx, root, owner, idle_since)):
        await runtime.start([run])
    return run or root


@operation("request.recover_preparation", "admin")
async def recover_preparation(context: Context, request: RecoverPreparation) -> Recovered:
    """Hand back a request whose preparer, on another home, is known to have stopped."""

    def unclaim(tx: Transaction) -> Recovered:
        for found in requests.of_receipt(tx, receipts.get(tx, request.receipt_id).id):
            if found.binding.binding_id != request.binding_id:
                continue
            if not requests.unclaim(tx, request.owner, found.id):
                state = f"being prepared by {found.owner}" if found.owner else found.status
                raise Conflict(f"The request is {state}, not in preparation by {request.owner}")
            return Recovered()
        raise NotFound(f"Receipt {request.receipt_id} has no binding {request.binding_id!r}")

    return await context.runtime.commit(unclaim)
