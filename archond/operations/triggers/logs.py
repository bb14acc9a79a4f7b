"""What a trigger's runs have printed, and following a firing to its outcome."""

from collections.abc import AsyncGenerator
from functools import partial

from archond import clock
from archond.errors import NotFound
from archond.journal import listing, requests, runs
from archond.journal.transaction import Transaction
from archond.model.base import View
from archond.model.duration import asked_seconds
from archond.model.receipt import WAITING, Request
from archond.operations.base import Context, Runtime, own_source
from archond.operations.runs.printing import FOLLOW_SECONDS, Piece, check_step, printed_by, remark

_RUNS_AT_ONCE = 500


class ReadLogs(View, frozen=True):
    name: str
    """A trigger's name, or a run's id."""
    failed: bool = False
    """Only runs that have failed, or wait for a retry."""
    since: str | None = None
    """A duration such as `1d`. Each run that started within it is given, oldest first."""
    step: str | None = None
    follow: bool = False
    """Go on until the last run ends."""


async def open_logs(context: Context, request: ReadLogs) -> AsyncGenerator[Piece, None]:
    """Raises before anything is read if there is nothing to read."""
    context.caller.require("read")
    runtime = context.runtime
    found = await _chosen_runs(runtime, request)
    if (step := request.step) and not request.since:
        await runtime.read(lambda tx: check_step(tx, runs.get(tx, found[0]), step))

    async def pieces() -> AsyncGenerator[Piece, None]:
        for run_id in reversed(found):
            follow = request.follow and run_id == found[0]
            async for piece in printed_by(runtime, run_id, step=step, follow=follow):
                yield piece

    return pieces()


async def follow_request(runtime: Runtime, request_id: str) -> AsyncGenerator[Piece, None]:
    """Say why it waits, and then give all that its run prints."""
    from archond.journal.receipt_views import explain_request

    def look(tx: Transaction) -> tuple[Request, str]:
        return requests.get(tx, request_id), explain_request(tx, request_id)

    said = None
    while (found := await runtime.read(look))[0].status != "admitted":
        request, why = found
        joined = request.blocker if request.status == "coalesced" else None
        if not joined and request.status not in WAITING:
            yield remark(request_id, f"{request.status}: {why}", request.status)
            return
        if why != said:
            yield remark(request_id, f"{request.status}: {why}")
        said = why
        if joined:
            request_id = joined.id
        else:
            yield Piece(request_id, "")
            await runtime.sleep(FOLLOW_SECONDS)
    async for piece in printed_by(runtime, request_id, follow=True):
        yield piece


async def _chosen_runs(runtime: Runtime, request: ReadLogs) -> list[str]:
    """Their ids, newest first."""
    back = asked_seconds("since", request.since)
    since = clock.after(clock.now(), -back) if back else None
    source = await runtime.offload(partial(own_source, runtime, request.name))
    read = partial(listing.of_source, source=source, failed=request.failed)
    found: list[str] = []
    before = None
    while page := await runtime.read(
        partial(read, before=before, limit=_RUNS_AT_ONCE if since else 1)
    ):
        found += [run_id for run_id, _, started_at in page if started_at >= (since or "")]
        _, before, oldest = page[-1]
        if not since or oldest < since:
            break
    return found or [await _run_called(runtime, request, source)]


async def _run_called(runtime: Runtime, request: ReadLogs, source: str) -> str:
    """The run whose id the name is. Otherwise it raises why a trigger has nothing to show."""
    from archond.triggers.file import check_triggers

    name = request.name
    if not await runtime.read(partial(listing.of_source, source=source, limit=1)):
        config = await runtime.offload(partial(check_triggers, runtime.home))
        if name not in config.triggers and _could_be_an_id(name):
            return (await runtime.read(partial(runs.get, run_id=name))).id
        config.trigger(name)
    which = "failed run" if request.failed else "run"
    when = f"in the last {request.since}" if request.since else "on record"
    raise NotFound(f"{name} has no {which} {when}", hint=f"see `archon trigger status {name}`")


def _could_be_an_id(name: str) -> bool:
    return len(name) >= 8 and set(name) <= set("0123456789abcdef-")
