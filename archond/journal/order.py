"""Which of two requests is the later, so that old work never undoes new, or hides its failure.

Signals are in the order of their receipts. But a replay, and what `trigger retry` asks anew, has an
earlier receipt's inputs, and so is as old as that.
"""

from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from archond.journal.transaction import Transaction
from archond.model.receipt import Receipt, Request
from archond.model.signal import trigger_of

_PRUNED = 0
"""The number of a receipt that is gone. Retention takes the oldest first."""


class Age(NamedTuple):
    """The later is the greater. Each is the number of a receipt."""

    origin: int
    own: int


def age(tx: Transaction, request: Request) -> Age:
    numbers: list[int] = []
    receipt_id: str | None = request.receipt_id
    while receipt_id and (receipt := tx.one(Receipt, "receipts.by_id", id=receipt_id)):
        numbers.append(receipt.seq)
        receipt_id = receipt.replay_of
    return Age(_PRUNED if receipt_id else numbers[-1], numbers[0])


def makes_up_for(tx: Transaction, request: Request, failed_id: str) -> bool:
    """Whether a request's ending speaks for an open failure of the same work. See `work_of`."""
    if request.item or request.id == failed_id:
        return True
    failed = _request(tx, failed_id)
    ours, theirs = age(tx, request), age(tx, failed)
    if (request.event_inputs, request.large_inputs) == (failed.event_inputs, failed.large_inputs):
        return ours.own > theirs.own
    return ours > theirs


def passed(
    tx: Transaction, older: Sequence[Request], *, since_asked: bool = False
) -> dict[str, str]:
    """For each of a source's requests that a later one has passed, the id of that one.

    It is of the same job and lane, and has completed or still may. Pushes of different branches
    don't pass each other. `since_asked` is for one request, and counts only runs that began or went
    on after its receipt. This reads all later receipts, so ask once for many.
    """
    if not older:
        return {}
    ages = {each.id: age(tx, each) for each in older}
    lanes = {each.lane for each in older}
    asked = tx.one(Receipt, "receipts.by_id", id=older[0].receipt_id) if since_asked else None
    rivals: dict[tuple[str, str], list[tuple[Age, Request]]] = defaultdict(list)
    for lane, seq in tx.rows(
        "order.unfailed",
        source=older[0].source,
        after=min(each.origin for each in ages.values()),
        lane=older[0].lane if len(lanes) == 1 else None,
        since=asked and asked.received_at,
        asked=asked and asked.seq,
    ):
        if lane in lanes:
            (rival,) = tx.all(Request, "order.request", seq=seq)
            rivals[_job_and_lane(rival)].append((age(tx, rival), rival))
    for found in rivals.values():
        found.sort(key=lambda pair: pair[0], reverse=True)

    def passer(request: Request) -> str | None:
        for its_age, rival in rivals[_job_and_lane(request)]:
            if its_age <= ages[request.id]:
                break
            if len({request.pushed_ref, rival.pushed_ref} - {None}) < 2:
                return rival.id
        return None

    return {each.id: later for each in older if (later := passer(each))}


def passed_while_waiting(tx: Transaction, request_id: str) -> str | None:
    """For a retry that is about to start: a later request that has run since its receipt.

    As a rule those stand behind it (`line.py`), so there is no need to look. They get past only in
    a second slot, or when a person has put several failures in line at once.
    """
    request = _request(tx, request_id)
    if request.keeps_order and (
        request.binding.capacity > 1 or tx.rows("failures.by_request", request_id=request.id)
    ):
        return passed(tx, [request], since_asked=True).get(request.id)
    return None


def _job_and_lane(request: Request) -> tuple[str, str]:
    """A named trigger is one job, whatever its binding has been called."""
    return "" if trigger_of(request.source) else request.binding.key, request.lane


def _request(tx: Transaction, request_id: str) -> Request:
    (request,) = tx.all(Request, "requests.by_id", id=request_id)
    return request
