"""Preparing a host's requests, so that a folder which hangs holds up only its own."""

import os
from functools import partial

from msgspec.structs import replace

from archond.blocking.jobs import Job, Reach
from archond.blocking.waiting import TICK_SECONDS, settle, start
from archond.config.home import Home
from archond.errors import ArchonError, Hung
from archond.journal import requests
from archond.journal.transaction import Transaction
from archond.log import log
from archond.model.base import Record, View
from archond.model.binding import Binding, Launch
from archond.model.plan import Plan, Snapshot
from archond.model.receipt import Request
from archond.operations.base import Runtime

_MOST_UNDER_WAY = 512


class Rejection(View, frozen=True):
    request_id: str
    error: str
    reason: str


class _Failure(Record, frozen=True):
    rejection: Rejection
    may_pass: bool


_Prepared = tuple[Plan, Snapshot] | _Failure


async def prepare(runtime: Runtime, host: str, receipt_id: str | None = None) -> list[Rejection]:
    """Freeze the workflow and run config of all that a host has yet to prepare, or reject it.

    With `receipt_id`, only that receipt's requests, whatever is ahead of them. Two processes, or
    two tasks, may prepare one request at once. That is harmless: working out a plan changes
    nothing, and the journal takes the first result and ignores the second.
    """
    home = runtime.home
    under_way: dict[str, tuple[Request, Job[_Prepared]]] = {}

    def next_batch(tx: Transaction) -> list[Request]:
        found = requests.to_prepare(tx, host, receipt_id, more=len(under_way))
        batch = [request for request in found if request.id not in under_way]
        return batch if runtime.is_daemon else requests.claim(tx, batch, runtime.owner)

    # A daemon saves the commit of a claim. Commands take one, so that many share the work.
    transact = runtime.read if runtime.is_daemon else runtime.commit
    rejected: list[Rejection] = []
    while True:
        batch = await transact(next_batch) if len(under_way) < _MOST_UNDER_WAY else []
        jobs = [Job(partial(_prepare, home, r), launch_place(r.binding.launch)) for r in batch]
        under_way |= {r.id: (r, job) for r, job in zip(batch, jobs, strict=True)}
        # What is slow stays under way, while the rest is recorded and newcomers are taken up.
        await settle(start(jobs) or [job for _, job in under_way.values()], within=TICK_SECONDS)
        had_slow_ones, results = len(under_way) > len(batch), []
        for request, job in list(under_way.values()):
            job.check()
            if job.is_done:
                results.append((request, _result_of(request, job)))
                del under_way[request.id]
        record = partial(_record, home=home.id, results=results)
        for rejection in await runtime.commit(record) if results else ():
            log.warning(
                "request_rejected", request_id=rejection.request_id, reason=rejection.reason
            )
            rejected.append(rejection)
        if not (under_way or had_slow_ones) and len(batch) < requests.PREPARED_AT_ONCE:
            return rejected


def launch_place(launch: Launch) -> Reach:
    workflow = launch.workflow_name if launch.command is None else None
    env_file = launch.environment and launch.environment.env_file
    return Reach(launch.cwd, (launch.discovery_cwd, workflow, launch.config_source, env_file))


def _result_of(request: Request, job: Job[_Prepared]) -> _Prepared:
    try:
        return job.result()
    except ArchonError as error:
        return _failure(request, str(error), may_pass=True)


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
            home,
            launch,
            run_id=request.id,
            event_inputs=request.event_inputs,
            spend=request.binding.spend,
        )
        if launch.command and request.binding.per and not plan.worktree:
            plan = replace(plan, checkout=plan.working_path)  # Or two lanes would share a folder.
        return plan, snapshot
    except Hung:
        raise
    except ArchonError as error:
        reason = str(error)
    except Exception as error:  # One request that trips a bug must not hold up the line for good.
        log.exception("preparation_crashed", request_id=request.id)
        reason = f"Preparation crashed with {type(error).__name__}; see the host's log"
    return _failure(request, reason, may_pass=_is_away(request.binding))


def _failure(request: Request, reason: str, *, may_pass: bool) -> _Failure:
    launch = request.binding.launch
    in_config = launch.config_source is not None and launch.config_source in reason
    code = "run_configuration_failed" if in_config else "launch_preparation_failed"
    return _Failure(Rejection(request.id, code, reason), may_pass)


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
