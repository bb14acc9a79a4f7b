"""Recording a signal: it becomes a receipt, and each match a request with its place in line."""

from msgspec.structs import replace

from archond.errors import ConfigError, Conflict, NotFound, Overloaded
from archond.journal import requests, resources
from archond.journal.transaction import Transaction
from archond.model.admission import Place
from archond.model.base import new_id, new_ordered_id
from archond.model.changes import ReceiptRecorded, RequestArrived
from archond.model.receipt import Accepted, Receipt, Request
from archond.model.signal import Match, Signal
from archond.model.values import as_text, digest

MAX_WAITING = 100_000
"""For each resource."""

_MAX_KEY_LENGTH = 200


class UnknownRunAsUser(ConfigError):
    status = 500


def get(tx: Transaction, receipt_id: str) -> Receipt:
    """The receipt with this id, or the one that made the request or run with it."""
    request = requests.find(tx, receipt_id)
    if receipt := find(tx, request.receipt_id if request else receipt_id):
        return receipt
    raise NotFound(
        f"No receipt or request has the id {receipt_id!r}", hint="see `archon trigger list`"
    )


def find(tx: Transaction, receipt_id: str) -> Receipt | None:
    return tx.one(Receipt, "receipts.by_id", id=receipt_id)


def page(tx: Transaction, source: str | None, before: int | None, limit: int) -> list[Receipt]:
    """The newest receipts whose `seq` is below `before`."""
    return tx.all(Receipt, "receipts.page", source=source, before=before, limit=limit)


def id_for_delivery(tx: Transaction, source: str, delivery_id: str) -> str | None:
    """The id of the receipt that a delivery got, even if that was pruned. None for a new one."""
    found = tx.rows("receipts.delivery", source=source, delivery_id=_as_key(delivery_id))
    return found[0][1] if found else None


def accept(tx: Transaction, signal: Signal) -> Accepted:
    """Record a signal, once. A repeat gets the first receipt, and changes nothing."""
    receipt_id = new_ordered_id()
    if signal.delivery_id is not None:
        key = {"source": signal.source, "delivery_id": _as_key(signal.delivery_id)}
        if not tx.run(
            "receipts.remember_delivery", **key, digest=signal.digest, receipt_id=receipt_id
        ):
            ((first_digest, first_id),) = tx.rows("receipts.delivery", **key)
            if first_digest != signal.digest:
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

    made = [_request(tx, receipt_id, signal.source, match) for match in signal.matches]
    for request in made:
        if request.status == "pending":
            return Accepted(receipt_id, "queued", request.id)
        if request.blocker:
            return Accepted(receipt_id, "coalesced", request.blocker.id)
    return Accepted(receipt_id, "unmatched")


def _request(tx: Transaction, receipt_id: str, source: str, match: Match) -> Request:
    binding = match.binding
    if not tx.value("users.exists", id=binding.run_as_user_id):
        raise UnknownRunAsUser(
            f"Binding {binding.binding_id!r} runs as the unknown user {binding.run_as_user_id}",
            hint="use the id from `archon trigger whoami`, or `archon user add NAME --id ID`",
        )
    inputs = binding.launch.inputs | match.event_inputs
    request = Request(
        id=new_id(),
        receipt_id=receipt_id,
        source=source,
        host=binding.host_id,
        lane=_as_key(as_text(inputs[binding.per])) if binding.per and binding.per in inputs else "",
        status="pending",
        binding=binding,
        revision=match.revision,
        event_inputs=match.event_inputs,
        rules=match.rules,
    )
    if conflict := resources.declare(tx, binding.resource, binding.capacity, binding.defined_in):
        request = replace(
            request, status="rejected", error="resource_capacity_conflict", reason=conflict
        )
        requests.insert(tx, request)
        requests.note_rejection(tx, request, conflict)
        return request

    twin = None
    if binding.overlap == "coalesce":
        twin = digest((binding, sorted(inputs.items(), key=lambda item: item[0])))
    elif binding.overlap == "latest":
        twin = digest((binding.host_id, binding.binding_id, binding.resource, request.lane))
    waiting = tx.one(Place, "line.by_twin", twin=twin) if twin else None

    if waiting and binding.overlap == "coalesce":
        request = replace(request, status="coalesced", blocker=waiting.as_blocker)
        requests.insert(tx, request)
        return request

    rank = requests.insert(tx, request)
    if waiting:
        # It inherits the place, or a steady stream of newer requests would never reach the front.
        requests.supersede(tx, waiting.id, by=request.id)
        rank = waiting.rank
    elif tx.value("line.is_full", resource=binding.resource, rank=rank, limit=MAX_WAITING):
        raise Overloaded(f"{MAX_WAITING:,} requests already wait for {binding.resource!r}")
    tx.run(
        "line.join",
        rank=rank,
        id=request.id,
        resource=binding.resource,
        lane=request.lane,
        kind="unprepared",
        host=request.host,
        home=None,
        owner=None,
        twin=twin,
    )
    tx.announce(RequestArrived(request.host))
    return request


def _as_key(text: str) -> str:
    """Text short enough for an index."""
    return text if len(text) <= _MAX_KEY_LENGTH else f"sha256:{digest(text)}"
