"""Request rows: storing, preparing and settling them, and the snapshots that their plans name."""

from collections.abc import Container

from msgspec.structs import asdict

from archond import clock
from archond.clock import Timestamp
from archond.errors import Invalid, NotFound
from archond.journal import (
    failures,
    global_pause,
    large_inputs,
    line,
    triggers,
)
from archond.journal.settling import settle
from archond.journal.transaction import Transaction
from archond.model.admission import Blocker
from archond.model.binding import Binding
from archond.model.changes import LaneChanged, ReceiptRecorded, RequestArrived, WakeTimeSet
from archond.model.plan import Plan, Snapshot
from archond.model.receipt import Receipt, Request
from archond.model.retry import LONGEST_DELAY_SECONDS, next_preparation
from archond.model.values import digest

PREPARED_AT_ONCE = 32
WITHDRAWN_AT_ONCE = 100
LAST_RANK = 2**62


def find(tx: Transaction, request_id: str) -> Request | None:
    exact = tx.one(Request, "requests.by_id", id=request_id)
    return exact or tx.by_prefix(Request, "requests.by_prefix", request_id)


def get(tx: Transaction, request_id: str) -> Request:
    if request := find(tx, request_id):
        return request
    raise NotFound(f"No request has the id {request_id!r}", hint="see `archon trigger list`")


def named(tx: Transaction, some_id: str) -> Request | None:
    """By its own id or by its receipt's, or by the start of either."""
    if request := find(tx, some_id):
        return request
    if (receipt := tx.by_prefix(Receipt, "receipts.by_prefix", some_id)) is None:
        return None
    match of_receipt(tx, receipt.id):
        case [request]:
            return request
        case []:
            hint = f"see why with `archon trigger inspect {receipt.id}`"
            raise NotFound("That is a receipt which asked for no run", hint=hint)
        case made:
            ids = ", ".join(each.id for each in made)
            raise Invalid("That is a receipt with several requests", hint=f"name one of: {ids}")


def of_receipt(tx: Transaction, receipt_id: str) -> list[Request]:
    return tx.all(Request, "requests.of_receipt", receipt_id=receipt_id)


def joined_in_vain(tx: Transaction, request: Request) -> Request | None:
    """The request that a coalesced one joined, if that was then withdrawn or rejected."""
    if request.status != "coalesced" or request.blocker is None:
        return None
    joined = tx.one(Request, "requests.by_id", id=request.blocker.id)
    return joined if joined and joined.status in ("withdrawn", "rejected") else None


def received_at(tx: Transaction, request_id: str) -> Timestamp | None:
    found: Timestamp | None = tx.value("alerts.received_at", request_id=request_id)
    return found


def insert(tx: Transaction, request: Request) -> None:
    tx.run("requests.insert", **asdict(request))
    large_inputs.note_use(tx, request.large_inputs, request_id=request.id)


def to_prepare(
    tx: Transaction, host: str, receipt_id: str | None = None, *, more: int = 0
) -> list[Request]:
    """A host's oldest unclaimed requests that lack a plan, or all such of one receipt.

    `more` makes room for those that the caller is still working on.
    """
    if receipt_id is None:
        return tx.all(Request, "requests.pending", host=host, limit=PREPARED_AT_ONCE + more)
    made = of_receipt(tx, receipt_id)
    return [each for each in made if each.host == host and each.awaits_preparation]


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
    plan = large_inputs.shortened(tx, plan, request.large_inputs)
    if tx.changed("requests.prepared", id=request.id, plan=plan):
        large_inputs.note_use(tx, plan.large_inputs, request_id=request.id)
        keep_snapshot(tx, snapshot)
        checkout = line.checkout_key(home, plan.checkout)
        skip = int(request.binding.overlap == "skip")
        tx.run("line.prepared", id=request.id, checkout=checkout, skip=skip)
        tx.announce(LaneChanged(request.binding.resource, request.lane))


def prepare_anew(tx: Transaction, binding: Binding, lane: str) -> None:
    """Have a lane's waiting requests take their binding and workflow as they are today.

    Replays are left, since a person has chosen their bindings.
    """
    line.unstall(tx, binding.resource, lane, binding.key)
    theirs = {"resource": binding.resource, "lane": lane, "key": binding.key}
    tx.run("requests.prepare_anew", **theirs, binding=binding, revision=digest(binding))
    tx.run("line.unprepare", **theirs)
    tx.announce(RequestArrived(binding.host_id))


def keep_snapshot(tx: Transaction, snapshot: Snapshot) -> None:
    tx.run("retention.snapshot_used", digest=snapshot.digest)
    if not tx.value("requests.has_snapshot", digest=snapshot.digest):
        tx.run("requests.insert_snapshot", digest=snapshot.digest, files=snapshot.files)


def snapshot(tx: Transaction, digest: str) -> Snapshot:
    (found,) = tx.all(Snapshot, "requests.snapshot", digest=digest)
    return found


def reject(
    tx: Transaction, request: Request, error: str, reason: str, *, may_pass: bool = False
) -> bool:
    """Record a failed preparation, and say whether that has rejected the request.

    It has not if another preparer's result came first, or if the trouble may pass and will be
    given more time.
    """
    request = get(tx, request.id)
    if not request.awaits_preparation or (may_pass and _put_off(tx, request, reason)):
        return False
    settle(tx, request.id, "rejected", error=error, reason=reason)
    note_rejection(tx, request, reason)
    return True


def _put_off(tx: Transaction, request: Request, reason: str) -> bool:
    since: Timestamp | None = request.failing_since or tx.now
    failing_for = clock.seconds(tx.now) - clock.seconds(since or tx.now)
    delay = next_preparation(request.binding, failing_for)
    if global_pause.current(tx):
        # A pause is when disks are taken away. Its end brings the next try, with none used up.
        since, delay = None, LONGEST_DELAY_SECONDS
    if delay is None:
        return False
    due = clock.after(tx.now, delay)
    tx.run("requests.put_off", id=request.id, reason=reason, failing_since=since, retry_at=due)
    line.stand_aside(tx, request.id, request.binding.key)
    tx.announce(WakeTimeSet())
    tx.announce(ReceiptRecorded(request.source))
    return True


def retry_now(tx: Transaction, request_id: str) -> None:
    line.come_back(tx, line.place_of(tx, request_id))
    tx.announce(RequestArrived(tx.value("requests.retry_now", id=request_id)))


def retry_due(tx: Transaction) -> None:
    for (request_id,) in tx.rows("requests.retries_due", now=tx.now, limit=line.DUE_AT_ONCE):
        retry_now(tx, request_id)


def note_rejection(tx: Transaction, request: Request, reason: str) -> None:
    triggers.note_rejection(tx, request, reason)
    failures.note_rejection(tx, request, reason)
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


def withdraw_page(
    tx: Transaction, sources: Container[str], below: int
) -> tuple[list[str], int | None]:
    """Withdraw these sources' requests among the last places below a rank.

    Gives their ids, and the rank to go on below. It works from the back of the line, or each
    page would clear the way for the next to start.
    """
    page = tx.rows("requests.last_waiting", below=below, limit=WITHDRAWN_AT_ONCE)
    ours = {request_id: source for _, request_id, source in page if source in sources}
    for request_id in ours:
        settle(tx, request_id, "withdrawn")
    for source in set(ours.values()):
        tx.announce(ReceiptRecorded(source))
    return [*ours], page[-1][0] if page else None
