"""Recording a signal: it becomes a receipt, and each match a request with its place in line."""

from collections.abc import Sequence

from msgspec.structs import replace

from archond.clock import Timestamp
from archond.errors import ConfigError, Conflict, NotFound, Overloaded
from archond.journal import (
    finally_commands,
    large_inputs,
    lifecycle,
    line,
    rates,
    requests,
    resources,
)
from archond.journal.settling import settle
from archond.journal.transaction import Transaction
from archond.model.admission import Place
from archond.model.base import Record, new_id, new_ordered_id
from archond.model.binding import Binding
from archond.model.changes import ReceiptRecorded, RequestArrived
from archond.model.receipt import Accepted, Receipt, Request
from archond.model.run import Run
from archond.model.signal import FETCHED, Match, Signal
from archond.model.values import Inputs, as_text, digest

MAX_WAITING = 100_000
"""For each resource."""
RECENT_AT_ONCE = 200

_MAX_KEY_LENGTH = 200


class UnknownRunAsUser(ConfigError):
    status = 500


class RecentRequest(Record, frozen=True):
    """A receipt, and one of its requests if it has any that was or may be run."""

    seq: int
    delivery_id: str | None
    digest: str
    received_at: Timestamp
    id: str | None
    binding: Binding | None
    lane: str | None
    pushed_ref: str | None


def get(tx: Transaction, receipt_id: str) -> Receipt:
    """The receipt with this id, or the one that led to the request or run. Its start is enough."""
    request = requests.find(tx, receipt_id)
    wanted = request.receipt_id if request else receipt_id
    if receipt := find(tx, wanted) or tx.by_prefix(Receipt, "receipts.by_prefix", wanted):
        return receipt
    if run := tx.by_prefix(Run, "runs.by_prefix", receipt_id):
        if run.parent_id:
            return get(tx, run.parent_id)
        raise NotFound(
            "That run was started by hand, so it has no receipt",
            hint=f"see `archon workflow get {run.id[:8]}`",
        )
    raise NotFound(
        f"No receipt or request has the id {receipt_id!r}", hint="see `archon trigger list`"
    )


def find(tx: Transaction, receipt_id: str) -> Receipt | None:
    return tx.one(Receipt, "receipts.by_id", id=receipt_id)


def id_for_delivery(tx: Transaction, source: str, delivery_id: str) -> str | None:
    """The id of the receipt that a delivery got, even if that was pruned. None for a new one."""
    found = tx.rows("receipts.delivery", source=source, delivery_id=as_key(delivery_id))
    return found[0][1] if found else None


def recent_requests(tx: Transaction, source: str, before: int | None) -> list[RecentRequest]:
    """Of a page of a source's receipts, newest first. `before` is the last page's last `seq`."""
    page = {"source": source, "before": before, "limit": RECENT_AT_ONCE}
    return tx.all(RecentRequest, "receipts.recent_requests", **page)


def accept(tx: Transaction, signal: Signal) -> Accepted:
    """Record a signal, once. A repeat gets the first receipt, and changes nothing."""
    receipt_id = new_ordered_id()
    if signal.delivery_id is not None:
        key = {"source": signal.source, "delivery_id": as_key(signal.delivery_id)}
        if not tx.changed(
            "receipts.remember_delivery", **key, digest=signal.digest, receipt_id=receipt_id
        ):
            ((first_digest, first_id),) = tx.rows("receipts.delivery", **key)
            if first_digest != signal.digest and FETCHED not in (first_digest, signal.digest):
                raise Conflict("Delivery ID reused with different content")
            return Accepted(first_id, "duplicate")

    tx.run(
        "receipts.insert",
        id=receipt_id,
        source=signal.source,
        delivery_id=signal.delivery_id,
        digest=signal.digest,
        now=tx.now,
        occurred_at=signal.occurred_at,
        actor=signal.actor,
        outcome=signal.outcome,
        reason=signal.reason,
        misses=signal.misses,
        replay_of=signal.replay_of,
    )
    tx.announce(ReceiptRecorded(signal.source))

    made = [_request(tx, receipt_id, signal, match) for match in signal.matches]
    for request in made:
        if request.status == "pending":
            return Accepted(receipt_id, "queued", request.id)
        if request.blocker:
            return Accepted(receipt_id, "coalesced", request.blocker.id)
    return Accepted(receipt_id, "unmatched")


def require_user(tx: Transaction, binding: Binding) -> None:
    if not tx.value("users.exists", id=binding.run_as_user_id):
        raise UnknownRunAsUser(
            f"Binding {binding.binding_id!r} runs as the unknown user {binding.run_as_user_id}",
            hint="use the id from `archon trigger whoami`, or `archon user add NAME --id ID`",
        )


def lane_of(binding: Binding, event_inputs: Inputs) -> str:
    if not binding.per:
        return ""
    inputs = binding.launch.inputs | event_inputs
    return as_key(as_text(inputs[binding.per])) if binding.per in inputs else ""


def _request(tx: Transaction, receipt_id: str, signal: Signal, match: Match) -> Request:
    binding = match.binding
    require_user(tx, binding)
    event_inputs, large = large_inputs.put_aside(tx, match.event_inputs)
    request = Request(
        id=new_id(),
        receipt_id=receipt_id,
        source=signal.source,
        host=binding.host_id,
        lane=lane_of(binding, event_inputs),
        status="pending",
        binding=binding,
        revision=match.revision,
        event_inputs=event_inputs,
        large_inputs=large,
        rules=match.rules,
        item=signal.item and _as_item(signal.item),
        by_event=int(signal.by_event and signal.replay_of is None),
        pushed_ref=signal.pushed_ref,
    )
    if conflict := resources.declare(tx, binding.resource, binding.capacity, binding.defined_in):
        request = replace(
            request, status="rejected", error="resource_capacity_conflict", reason=conflict
        )
        requests.insert(tx, request)
        requests.note_rejection(tx, request, conflict)
        finally_commands.owe_for_request(tx, request)
        return request

    if match.superseded_by:
        requests.insert(tx, request)
        requests.supersede(tx, request.id, by=match.superseded_by)
        return replace(request, status="superseded")

    is_replay = signal.replay_of is not None
    if binding.overlap == "latest":
        _join_as_latest(tx, request, is_replay=is_replay)
    elif binding.overlap == "coalesce":
        twin = twin_of(request)
        if waiting := tx.one(Place, "line.by_twin", twin=twin):
            if not _would_pass_another(tx, request, waiting):
                return _coalesce(tx, request, waiting)
            tx.run("line.forget_twin", id=waiting.id)
        _join(tx, request, twin, is_replay=is_replay)
    else:
        # Under `skip`, one request of a lane waits for the rate. Else they would pile up for good.
        piles_up = binding.overlap == "skip" and binding.rate
        first = rates.first_held_back(tx, binding, request.lane) if piles_up else None
        _join(tx, request, None, is_replay=is_replay)
        if first:
            settle(tx, request.id, "skipped", blocker=first.as_blocker)
    return request


def twin_of(request: Request) -> str:
    """Equal for requests that coalesce. It is stored, so it must not be computed another way."""
    inputs = request.binding.launch.inputs | request.event_inputs
    return digest((request.binding, sorted(inputs.items(), key=lambda item: item[0])))


def twin_in_line(request: Request, *, is_replay: bool) -> str | None:
    """By which a later request finds this one, to join it or to replace it."""
    binding = request.binding
    if binding.overlap != "latest":
        return twin_of(request) if binding.overlap == "coalesce" else None
    lane = (binding.host_id, binding.binding_id, binding.resource, request.lane)
    return digest((*lane, "replay") if is_replay else lane)


def _would_pass_another(tx: Transaction, request: Request, waiting: Place) -> bool:
    """Of "on", "off" and "on", the last must run last. So must a push that rolls a branch back.

    Items are no states of one thing, and nor are the pushes of different branches.
    """
    if request.item or not (request.event_inputs or request.pushed_ref):
        return False
    behind = {"binding": request.binding.key, "rank": waiting.rank, "lane": request.lane}
    return bool(tx.rows("line.has_rival_behind", **behind, pushed_ref=request.pushed_ref or ""))


def _coalesce(tx: Transaction, request: Request, waiting: Place) -> Request:
    request = replace(request, status="coalesced", blocker=waiting.as_blocker)
    requests.insert(tx, request)
    if waiting.aside == "retry":  # Whoever has mended the trouble fires, and expects a run now.
        requests.retry_now(tx, waiting.id)
    return request


def _join_as_latest(tx: Transaction, request: Request, *, is_replay: bool) -> None:
    """A replay is old news. It replaces only another replay, and any new signal replaces it."""
    twins = [twin_in_line(request, is_replay=each) for each in sorted({is_replay, True})]
    replaced = [place for twin in twins for place in tx.all(Place, "line.by_twin", twin=twin)]
    _join(tx, request, twins[0], is_replay=is_replay, replaced=replaced)
    if not is_replay:
        lifecycle.supersede_older_runs(tx, request)


def _join(
    tx: Transaction,
    request: Request,
    twin: str | None,
    *,
    is_replay: bool,
    replaced: Sequence[Place] = (),
) -> None:
    binding = request.binding
    requests.insert(tx, request)
    for place in replaced:
        requests.supersede(tx, place.id, by=request.id)
    if not replaced and tx.value("line.is_full", resource=binding.resource, limit=MAX_WAITING):
        raise Overloaded(f"{MAX_WAITING:,} requests already wait for {binding.resource!r}")
    # It inherits the place, or a steady stream of newer requests would never reach the front.
    line.join(tx, request, twin, rank=min((place.rank for place in replaced), default=None))
    if binding.rate or binding.spend:
        rates.declare(tx, binding, is_replay=is_replay)
    if binding.rate or any(place.rated for place in replaced):
        rates.let_through(tx, binding.key)
    tx.announce(RequestArrived(request.host))


def _as_item(text: str) -> str:
    """Short enough for an index, and still telling a person which file it is."""
    if len(text) <= 2 * _MAX_KEY_LENGTH:
        return text
    return f"{digest(text)[:16]}…{text[-_MAX_KEY_LENGTH:]}"


def as_key(text: str) -> str:
    """Text short enough for an index."""
    return text if len(text) <= _MAX_KEY_LENGTH else f"sha256:{digest(text)}"
