"""Telling a run that a check on its pull request has finished."""

from contextlib import suppress

import msgspec

from archond.errors import Invalid
from archond.journal import listing, runs
from archond.journal.transaction import Transaction
from archond.log import log
from archond.model.base import Record, View
from archond.model.run import Run
from archond.model.values import as_value
from archond.operations.base import Context, operation
from archond.operations.runs.answers import SignalRun, signal_run
from archond.sources.checks import CompletedCheck

EVENT = "checks.complete"


class Signalled(View, frozen=True):
    run_ids: list[str]


class _Repository(Record, frozen=True):
    host: str
    path: str


class _PullRequest(Record, frozen=True):
    repo: _Repository
    number: int


@operation("run.signal_check", "operator")
async def signal_check(context: Context, request: CompletedCheck) -> Signalled:
    """Signal the run that owns each of a check's pull requests. If several do, none is."""

    def owners(tx: Transaction) -> dict[str, Run]:
        waiting = [
            (run, _pull_requests(tx, run))
            for run in listing.awaiting(tx, EVENT)
            if run.pause and run.pause.since <= request.completed_at
        ]
        found = {}
        for number in request.pull_requests:
            wanted = ("github.com", request.repository.lower(), number)
            matching = [run for run, owned in waiting if wanted in owned]
            if len(matching) == 1:
                found[matching[0].id] = matching[0]
            elif matching:
                log.warning("check_owner_ambiguous", runs=[run.id for run in matching])
        return found

    signalled = []
    payload = as_value(
        {"name": request.name, "revision": request.revision, "conclusion": request.conclusion}
    )
    for run in (await context.runtime.read(owners)).values():
        assert run.pause is not None
        with suppress(Invalid):  # The wait has ended in the meantime.
            await signal_run(context, SignalRun(run.id, EVENT, run.pause.id, payload=payload))
            signalled.append(run.id)
    return Signalled(signalled)


def _pull_requests(tx: Transaction, run: Run) -> set[tuple[str, str, int]]:
    found = set()
    for step in runs.steps(tx, run.id):
        if step.output and step.memo.output_type == "pull-request":
            with suppress(msgspec.DecodeError, RecursionError):
                pull = msgspec.json.decode(step.output, type=_PullRequest)
                found.add((pull.repo.host.lower(), pull.repo.path.lower(), pull.number))
    return found
