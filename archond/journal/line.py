"""The line: joining it, leaving it, and waking the lanes that a change lets through.

The line is one table with a row, a `Place`, for everything that waits for a slot. Each lane of each
resource reads its own rows in order of rank:

    below -BAND      paused runs that are ready to continue, and kept their slot
    -BAND to 0       paused runs that are ready to continue, and need a slot
    above 0          requests, by order of arrival

A request's row lasts from its receipt until it is admitted, skipped, rejected, superseded or
withdrawn. A paused run has one only once it is ready; until then it has at most a `wake_at`.

To wake a lane is to announce `LaneChanged`, which makes each daemon apply the rule to it again.
`admission.py` explains when that must happen, and what it means for a place to be stalled.
"""

from collections.abc import Iterator

from archond.clock import Timestamp
from archond.journal.transaction import Transaction
from archond.model.admission import Place
from archond.model.changes import LaneChanged
from archond.model.run import Run

_BAND = 10**15
DUE_AT_ONCE = 200


def checkout_key(home: str, checkout: str | None) -> str:
    """A folder's name across homes: two machines' `/srv/site` never meet."""
    return f"{home}:{checkout}" if checkout else ""


def place_of(tx: Transaction, place_id: str) -> Place:
    (place,) = tx.all(Place, "line.by_id", id=place_id)
    return place


def leave(tx: Transaction, place_id: str, *, wake: bool = True) -> None:
    for resource, lane, checkout, on_checkout, on_home in tx.rows("line.leave", id=place_id):
        _pass_on(tx, checkout if on_checkout else None, on_home)
        if wake:
            tx.announce(LaneChanged(resource, lane))


def set_stall(
    tx: Transaction, place: Place, *, on_checkout: bool = False, on_home: str | None = None
) -> None:
    """Record what a place lacks that another lane may free. With neither, it is not stalled."""
    if (on_checkout, on_home) != (place.stalled_on_checkout, place.stalled_on_home):
        tx.run("line.stall", id=place.id, on_checkout=int(on_checkout), on_home=on_home)
        _pass_on(tx, place.checkout if place.stalled_on_checkout else None, place.stalled_on_home)


def _pass_on(tx: Transaction, checkout: str | None, home: str | None) -> None:
    """A place has stopped waiting for one of these, so the next that waits for it gets a look."""
    wake_for_checkout(tx, checkout)
    wake_for_room(tx, home)


def wake_for_checkout(tx: Transaction, checkout: str | None) -> None:
    """Wake the lane of the oldest place that is stalled on a checkout."""
    if checkout:
        for resource, lane in tx.rows("line.first_stalled_on_checkout", checkout=checkout):
            tx.announce(LaneChanged(resource, lane))


def wake_for_room(tx: Transaction, home: str | None) -> None:
    """Wake the lane of the oldest place that is stalled on a home."""
    if home:
        for resource, lane in tx.rows("line.first_stalled_on_home", home=home):
            tx.announce(LaneChanged(resource, lane))


def join_as_continuation(tx: Transaction, run: Run) -> None:
    """Give a ready paused run a place, behind the runs that were refused before it."""
    tx.run("line.woken", id=run.id)
    if tx.one(Place, "line.by_id", id=run.id):
        return
    top = 0 if run.slot is None else -_BAND
    last = tx.value("line.last_rank_below", below=top)
    tx.run(
        "line.join",
        rank=max(last or -2 * _BAND, top - _BAND) + 1,
        id=run.id,
        resource=run.resource,
        lane=run.lane,
        kind="continuation",
        host=None,
        home=run.home,
        owner=run.owner,
        twin=None,
    )
    tx.announce(LaneChanged(run.resource, run.lane))


def join_due(tx: Transaction, home: str) -> None:
    for run in tx.all(Run, "line.due", home=home, now=tx.now, limit=DUE_AT_ONCE):
        join_as_continuation(tx, run)


def next_due(tx: Transaction, home: str) -> Timestamp | None:
    """When the next of a home's paused runs becomes ready."""
    due: Timestamp | None = tx.value("line.next_wake", home=home)
    return due


def continuations(tx: Transaction, home: str) -> list[Place]:
    """The places of a home's ready paused runs that no process has reserved."""
    return tx.all(Place, "line.continuations", home=home)


def lanes_of(tx: Transaction, resource: str) -> list[LaneChanged]:
    found = tx.rows("line.lanes_of_resource", resource=resource)
    return [LaneChanged(resource, lane) for (lane,) in found]


def busy_lanes(tx: Transaction) -> Iterator[LaneChanged]:
    """Each lane in which something waits, at a cost that does not grow with the lanes' length."""
    found = tx.rows("line.first_lane_of_next_resource", resource="")
    while found:
        resource, lane = found[0]
        yield LaneChanged(resource, lane)
        found = tx.rows("line.next_lane_of_resource", resource=resource, lane=lane) or tx.rows(
            "line.first_lane_of_next_resource", resource=resource
        )


def front(tx: Transaction, resource: str, lane: str, capacity: int) -> list[Place]:
    """The only places that could start, however many wait.

    They are the first few that need no checkout, and the first for each checkout. Bindings name
    the checkouts, so there are few.
    """
    key = {"resource": resource, "lane": lane}
    places = tx.all(Place, "line.first_without_checkout", **key, limit=capacity + 1)
    after = ""
    while first := tx.one(Place, "line.first_for_next_checkout", **key, after=after):
        places.append(first)
        after = first.checkout
    return places
