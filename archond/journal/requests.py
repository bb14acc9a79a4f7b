"""Request rows: storing, preparing and settling them, and the snapshots that their plans name."""

from msgspec.structs import asdict

from archond.clock import Timestamp
from archond.errors import Invalid, NotFound
from archond.journal import line, notices, triggers
from archond.journal.transaction import Transaction
from archond.model.admission import Blocker
from archond.model.changes import LaneChanged, ReceiptRecorded, RequestArrived
from archond.model.plan import Plan, Snapshot
from archond.model.receipt import UNPREPARED, Request, RequestStatus

PREPARED_AT_ONCE = 32


def find(tx: Transaction, request_id: str) -> Request | None:
    exact = tx.one(Request, "requests.by_id", id=request_id)
    return exact or tx.by_prefix(Request, "requests.by_prefix", request_id)


def get(tx: Transaction, request_id: str) -> Request:
    if request := find(tx, request_id):
        return request
    raise NotFound(f"No request has the id {request_id!r}", hint="see `archon trigger list`")


def of_receipt(tx: Transaction, receipt_id: str) -> list[Request]:
    return tx.all(Request, "requests.of_receipt", receipt_id=receipt_id)


def received_at(tx: Transaction, request_id: str) -> Timestamp | None:
    found: Timestamp | None = tx.value("alerts.received_at", request_id=request_id)
    return found


def insert(tx: Transaction, request: Request) -> int:
    """Give its rank."""
    return int(tx.value("requests.insert", **asdict(request)))


def to_prepare(tx: Transaction, host: str, receipt_id: str | None = None) -> list[Request]:
    """A host's oldest unclaimed requests that lack a plan, or all such of one receipt."""
    if receipt_id is None:
        return tx.all(Request, "requests.pending", host=host, limit=PREPARED_AT_ONCE)
    made = of_receipt(tx, receipt_id)
    return [each for each in made if each.host == host and each.status in UNPREPARED]


def claim(tx: Transaction, batch: list[Request], owner: str) -> list[Request]:
    for request in batch:
        tx.run("requests.claim", id=request.id, owner=owner)
    return batch


def preparers(tx: Transaction) -> list[str]:
    """The processes that have claimed a request to prepare it."""
    return [owner for (owner,) in tx.rows("requests.owners")]


def unclaim(tx: Transaction, owner: str, request_id: str | None = None) -> int:
    hosts = tx.rows("requests.unclaim", owner=owner, id=request_id)
    for (host,) in hosts:
        tx.announce(RequestArrived(host))
    return len(hosts)


def prepared(tx: Transaction, request: Request, home: str, plan: Plan, snapshot: Snapshot) -> None:
    """Store a request's plan. If two processes prepare it, the first plan is kept."""
    if tx.run("requests.prepared", id=request.id, plan=plan):
        keep_snapshot(tx, snapshot)
        checkout = line.checkout_key(home, plan.checkout)
        skip = int(request.binding.overlap == "skip")
        tx.run("line.prepared", id=request.id, checkout=checkout, skip=skip)
        tx.announce(LaneChanged(request.binding.resource, request.lane))


def keep_snapshot(tx: Transaction, snapshot: Snapshot) -> None:
    tx.run("retention.snapshot_used", digest=snapshot.digest)
    if not tx.value("requests.has_snapshot", digest=snapshot.digest):
        tx.run("requests.insert_snapshot", digest=snapshot.digest, files=snapshot.files)


def snapshot(tx: Transaction, digest: str) -> Snapshot:
    (found,) = tx.all(Snapshot, "requests.snapshot", digest=digest)
    return found


def reject(tx: Transaction, request: Request, error: str, reason: str) -> bool:
    """False if the request was prepared or settled meanwhile, and then nothing is counted."""
    if get(tx, request.id).status not in UNPREPARED:
        return False
    settle(tx, request.id, "rejected", error=error, reason=reason)
    note_rejection(tx, request, reason)
    return True


def note_rejection(tx: Transaction, request: Request, reason: str) -> None:
    triggers.note_rejection(tx, request, reason)
    notices.note_rejection(tx, request, reason)
    tx.announce(ReceiptRecorded(request.source))


def supersede(tx: Transaction, request_id: str, *, by: str) -> None:
    settle(tx, request_id, "superseded", blocker=Blocker("request", by))


def withdraw(tx: Transaction, request_id: str) -> None:
    request = get(tx, request_id)
    if not settle(tx, request_id, "withdrawn"):
        hint = f"stop its run with `archon workflow cancel {request_id}`"
        raise Invalid(
            f"The request is {request.status}, and only one that waits can be withdrawn",
            hint=hint if request.status == "admitted" else None,
        )
    tx.announce(ReceiptRecorded(request.source))


def withdraw_all_from(tx: Transaction, source: str) -> int:
    waiting = tx.all(Request, "requests.waiting_from", source=source)
    for request in waiting:
        withdraw(tx, request.id)
    return len(waiting)


def settle(
    tx: Transaction,
    request_id: str,
    status: RequestStatus,
    *,
    error: str | None = None,
    reason: str | None = None,
    blocker: Blocker | None = None,
) -> bool:
    """Take a request out of the line for good. False if it had already left."""
    if not tx.run(
        "requests.settle", id=request_id, status=status, error=error, reason=reason, blocker=blocker
    ):
        return False
    # Admission looks at the lane again by itself.
    line.leave(tx, request_id, wake=status not in ("admitted", "skipped"))
    return True
