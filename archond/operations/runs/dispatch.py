"""A host's work: preparing its requests, admitting them, and starting their runs."""

from collections.abc import Sequence
from functools import partial

from msgspec.structs import replace

from archond.config.home import Home
from archond.config.settings import read_settings
from archond.errors import ArchonError
from archond.journal import admission, line, requests
from archond.journal.transaction import Transaction
from archond.log import log
from archond.model.base import Name, View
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
    rejected: list[Rejection] = []
    while claimed := await runtime.commit(
        lambda tx: requests.claim_pending(tx, host, runtime.owner)
    ):
        rejected += await prepare(runtime, claimed)
    await admit(runtime, host, await runtime.read(lambda tx: list(line.busy_lanes(tx))))
    return Drained(host, drained=True, rejected=rejected)


async def prepare(runtime: Runtime, batch: Sequence[Request]) -> list[Rejection]:
    """Freeze each request's workflow and run configuration, or reject it."""
    home = runtime.home
    results = await runtime.offload(lambda: [_prepare(home, request) for request in batch])

    def record(tx: Transaction) -> None:
        for request, result in zip(batch, results, strict=True):
            if isinstance(result, Rejection):
                requests.reject(tx, request, result.error, result.reason)
            else:
                requests.prepared(tx, request, home.id, *result)

    await runtime.commit(record)
    return [result for result in results if isinstance(result, Rejection)]


def _prepare(home: Home, request: Request) -> tuple[Plan, Snapshot] | Rejection:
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
    log.warning("request_rejected", request_id=request.id, reason=reason)
    in_config = launch.config_source is not None and launch.config_source in reason
    code = "run_configuration_failed" if in_config else "launch_preparation_failed"
    return Rejection(request.id, code, reason)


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
