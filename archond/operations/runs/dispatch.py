"""A host's work: preparing its requests, admitting them, and starting their runs."""

import os
from collections.abc import Sequence
from functools import partial

from msgspec.structs import replace

from archond import clock
from archond.config.home import Home
from archond.config.settings import read_settings
from archond.errors import ArchonError
from archond.journal import admission, line, requests, timers
from archond.journal.transaction import Transaction
from archond.log import log
from archond.model.base import Name, Record, View
from archond.model.binding import Binding
from archond.model.changes import LaneChanged
from archond.model.plan import Plan, Snapshot
from archond.model.receipt import Request
from archond.model.run import Run
from archond.operations.base import Context, Runtime, operation
from archond.operations.runs.recovery import recover

_LANES_AT_ONCE = 50


class Drain(View, frozen=True):
    host_id: Name


class Rejection(View, frozen=True):
    request_id: str
    error: str
    reason: str


class _Failure(Record, frozen=True):
    rejection: Rejection
    may_pass: bool


_Prepared = tuple[Plan, Snapshot] | _Failure


class Drained(View, frozen=True, omit_defaults=True):
    host_id: str
    drained: bool
    rejected: list[Rejection] = []


@operation("request.drain", "admin")
async def drain(context: Context, request: Drain) -> Drained:
    """Recover what is provably dead, then prepare and start all that a host can."""
    runtime, host = context.runtime, request.host_id
    read_settings(runtime.home)  # A slip in it must stop the drain, and not reject each request.
    await recover(runtime)
    home = runtime.home.id
    if (due := await runtime.read(partial(timers.next_due, home=home))) and due <= clock.now():
        await runtime.commit(partial(timers.wake_due, home=home, is_daemon=runtime.is_daemon))
    rejected = await prepare(runtime, host)
    await admit(runtime, host, await runtime.read(lambda tx: list(line.busy_lanes(tx))))
    return Drained(host, drained=True, rejected=rejected)


async def dispatch_receipt(context: Context, host: str, receipt_id: str) -> None:
    """Act as `host` until each of a receipt's requests has started, waits in line or is settled.

    A cold command drains the whole host first, since nothing else may.
    """
    runtime = context.runtime

    def lanes(tx: Transaction) -> list[LaneChanged]:
        made = requests.of_receipt(tx, receipt_id)
        waiting = [each for each in made if each.host == host and each.status == "queued"]
        return [LaneChanged(each.binding.resource, each.lane) for each in waiting]

    if not runtime.is_daemon:
        await drain(context, Drain(host))
    await prepare(runtime, host, receipt_id)
    await admit(runtime, host, await runtime.read(lanes))


async def prepare(runtime: Runtime, host: str, receipt_id: str | None = None) -> list[Rejection]:
    """Freeze the workflow and run config of all that a host has yet to prepare, or reject it.

    With `receipt_id`, only that receipt's requests, whatever is ahead of them. Two processes, or
    two tasks, may prepare one request at once. That is harmless: working out a plan changes
    nothing, and the journal takes the first result and ignores the second.
    """
    home = runtime.home

    def next_batch(tx: Transaction) -> list[Request]:
        batch = requests.to_prepare(tx, host, receipt_id)
        return batch if runtime.is_daemon else requests.claim(tx, batch, runtime.owner)

    def work_out(batch: list[Request]) -> list[tuple[Request, _Prepared]]:
        return [(request, _prepare(home, request)) for request in batch]

    # A daemon saves the commit of a claim. Commands take one, so that many share the work.
    transact = runtime.read if runtime.is_daemon else runtime.commit
    rejected: list[Rejection] = []
    while batch := await transact(next_batch):
        results = await runtime.offload(partial(work_out, batch))
        for rejection in await runtime.commit(partial(_record, home=home.id, results=results)):
            log.warning(
                "request_rejected", request_id=rejection.request_id, reason=rejection.reason
            )
            rejected.append(rejection)
        if len(batch) < requests.PREPARED_AT_ONCE:
            break
    return rejected


def _record(
    tx: Transaction, home: str, results: list[tuple[Request, _Prepared]]
) -> list[Rejection]:
    rejected = []
    for request, result in results:
        if not isinstance(result, _Failure):
            requests.prepared(tx, request, home, *result)
            continue
        why = result.rejection
        if requests.reject(tx, request, why.error, why.reason, may_pass=result.may_pass):
            rejected.append(why)
    return rejected


def _prepare(home: Home, request: Request) -> _Prepared:
    from archond.workflow import preparation

    launch = request.binding.launch
    try:
        plan, snapshot = preparation.prepare(
            home, launch, run_id=request.id, event_inputs=request.event_inputs
        )
        if launch.command and request.binding.per and not plan.worktree:
            plan = replace(plan, checkout=plan.working_path)  # Or two lanes would share a folder.
        return plan, snapshot
    except ArchonError as error:
        reason = str(error)
    except Exception as error:  # One request that trips a bug must not hold up the line for good.
        log.exception("preparation_crashed", request_id=request.id)
        reason = f"Preparation crashed with {type(error).__name__}; see the host's log"
    in_config = launch.config_source is not None and launch.config_source in reason
    code = "run_configuration_failed" if in_config else "launch_preparation_failed"
    return _Failure(Rejection(request.id, code, reason), may_pass=_is_away(request.binding))


def _is_away(binding: Binding) -> bool:
    """Whether the binding's folder looks like one whose disk is not mounted.

    It is then missing or unreadable, or it is the empty mount point. An empty folder is also what a
    first mistake looks like, so it counts only for a named trigger, which was checked when enabled.
    """
    launch = binding.launch
    try:
        for folder in {launch.cwd, launch.discovery_cwd or launch.cwd}:
            with os.scandir(folder) as entries:
                if binding.defined_in and not any(entries):
                    return True
    except (OSError, ValueError):
        return True
    return False


async def admit(runtime: Runtime, host: str | None, lanes: Sequence[LaneChanged]) -> None:
    starter = admission.Starter(
        home=runtime.home.id,
        host=host,
        limit=read_settings(runtime.home).max_concurrent_runs,
        owner=runtime.owner if runtime.is_daemon else None,
    )

    def advance(some: Sequence[LaneChanged], tx: Transaction) -> list[Run]:
        return [run for at in some for run in admission.advance(tx, at.resource, at.lane, starter)]

    for first in range(0, len(lanes), _LANES_AT_ONCE):
        await runtime.start(
            await runtime.commit(partial(advance, lanes[first : first + _LANES_AT_ONCE]))
        )
