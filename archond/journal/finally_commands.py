"""The `finally` commands that are owed.

Many endings happen in a transaction with no owner: a cancel, a withdrawal, a newer request. So the
commit that ends a run or a request writes a row here, and the binding's host runs the command and
then deletes the row. It is an attempt like any step's, which the keeper starts once.

A `finally` often undoes something: it unlocks, unmounts or stops. So it must neither come after the
next run has begun, nor run beside an earlier one. Each row therefore counts as a holder of one of
its lane's slots, and keeps its run's checkout, from the ending on. Rows start in order, each once
the runs and the older rows of its lane leave it a slot.

Nothing else can run a host's `finally`. So that a host that is gone stops no queue for good, its
rows hold up other hosts only for a while.
"""

from collections.abc import Callable, Iterable, Iterator

from msgspec.structs import asdict

from archond import clock
from archond.journal import alerts, line, resources, triggers
from archond.journal.transaction import Transaction
from archond.model import alert_wording
from archond.model.admission import Blocker
from archond.model.base import new_id
from archond.model.binding import audience
from archond.model.changes import FinallyOwed, LaneChanged, ReceiptRecorded
from archond.model.finally_command import WITHOUT_A_RUN, EndStatus, FinallyCommand
from archond.model.receipt import Request
from archond.model.run import Run
from archond.model.signal import trigger_of
from archond.model.step import Step

HOLDS_UP_OTHER_HOSTS_SECONDS = 900


def owe_for_run(tx: Transaction, run: Run, checkout: str | None) -> None:
    """For one that has just ended, and until then held `checkout`."""
    assert run.host is not None
    status = run.ending.status
    assert status != "paused"
    _owe(tx, run.id, status, run.host, run.resource, run.lane, home=run.home, checkout=checkout)


def owe_for_request(tx: Transaction, request: Request) -> None:
    """For one that has just ended without a run."""
    if request.binding.finally_ and (status := WITHOUT_A_RUN.get(request.status)):
        _owe(tx, request.id, status, request.host, request.binding.resource, request.lane)


def _owe(
    tx: Transaction,
    request_id: str,
    status: EndStatus,
    host: str,
    resource: str,
    lane: str,
    *,
    home: str | None = None,
    checkout: str | None = None,
) -> None:
    owed = FinallyCommand(
        id=new_id(),
        request_id=request_id,
        status=status,
        host=host,
        home=home,
        resource=resource,
        lane=lane,
        checkout=checkout,
        since=tx.now,
    )
    tx.run("finally_commands.insert", **asdict(owed))
    tx.announce(FinallyOwed())


def find(tx: Transaction, command_id: str) -> FinallyCommand | None:
    return tx.one(FinallyCommand, "finally_commands.by_id", id=command_id)


def of_request(tx: Transaction, request_id: str) -> FinallyCommand | None:
    return tx.one(FinallyCommand, "finally_commands.of_request", request_id=request_id)


def claimed(tx: Transaction) -> list[FinallyCommand]:
    return tx.all(FinallyCommand, "finally_commands.claimed")


def holding(tx: Transaction, checkouts: Iterable[str]) -> dict[str, Blocker]:
    """Those of the checkouts that one keeps."""
    return {
        checkout: each.as_blocker
        for checkout in checkouts
        for each in tx.all(FinallyCommand, "finally_commands.in_checkout", checkout=checkout)
    }


def in_lane(
    tx: Transaction, resource: str, lane: str, home: str | None, host: str | None, limit: int
) -> list[FinallyCommand]:
    """The oldest that hold a slot, as this home and host see it."""
    recently = clock.after(tx.now, -HOLDS_UP_OTHER_HOSTS_SECONDS)
    key = {"resource": resource, "lane": lane, "home": home, "host": host, "recently": recently}
    return tx.all(FinallyCommand, "finally_commands.in_lane", **key, limit=limit)


def any_owed(tx: Transaction) -> bool:
    return next(_lanes(tx), None) is not None


def startable(
    tx: Transaction, home: str, host: str | None, is_unattended: Callable[[FinallyCommand], bool]
) -> Iterator[FinallyCommand]:
    """Those of a home and its host whose turn it is, and which no process is at work on."""
    for resource, lane in _lanes(tx):
        capacity = resources.capacity(tx, resource)
        free = capacity - len(tx.rows("line.holders", resource=resource, lane=lane))
        for ahead, each in enumerate(in_lane(tx, resource, lane, home, host, capacity)):
            if each.is_for(home, host) and (each.owner or ahead < free) and is_unattended(each):
                yield each


def _lanes(tx: Transaction) -> Iterator[tuple[str, str]]:
    resource = lane = ""
    while found := tx.rows("finally_commands.next_lane", resource=resource, lane=lane):
        resource, lane = found[0]
        yield resource, lane


def claim(tx: Transaction, command: FinallyCommand, owner: str) -> None:
    tx.run("finally_commands.claim", id=command.id, owner=owner, now=tx.now)


def save_step(tx: Transaction, command: FinallyCommand, step: Step) -> None:
    tx.run("finally_commands.save_step", id=command.id, step=step)


def end(tx: Transaction, command: FinallyCommand, request: Request, error: str | None) -> None:
    """Let its lane go on, and report a failure. The outcome of its run stays as it is."""
    if not tx.changed("finally_commands.delete", id=command.id):
        return
    if error or request.finally_error:
        tx.run("finally_commands.note_error", request_id=request.id, error=error)
    if error:
        alerts.raise_alert(
            tx, alert_wording.finally_failed(request, error), None, audience(request.binding)
        )
    else:
        alerts.clear_alert(tx, alert_wording.finally_subject(request))
    if trigger_of(request.source):
        triggers.announce(tx, request.source)
    line.wake_for_checkout(tx, command.checkout)
    tx.announce(LaneChanged(command.resource, command.lane))
    tx.announce(ReceiptRecorded(request.source))
