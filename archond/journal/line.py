"""The line: joining it, leaving it, and waking those whom that lets through."""

from collections.abc import Iterator

from archond.journal.transaction import Transaction
from archond.model.admission import Place
from archond.model.changes import LaneChanged
from archond.model.run import Run

# Paused runs rank below every request, and those that kept their slot below all the rest.
_BAND = 10**15
DUE_AT_ONCE = 200


def checkout_key(home: str, checkout: str | None) -> str:
    """A folder's name across homes: two machines' `/srv/site` never meet."""
    return f"{home}:{checkout}" if checkout else ""


def leave(tx: Transaction, place_id: str, *, wake: bool = True) -> None:
    for resource, lane, stalled_on in tx.rows("line.leave", id=place_id):
        wake_stalled(tx, stalled_on)
        if wake:
            tx.announce(LaneChanged(resource, lane))


def wake_stalled(tx: Transaction, stalled_on: str | None) -> None:
    """Wake the lane that has waited longest for a checkout or a home. It wakes the next."""
    if stalled_on:
        for resource, lane in tx.rows("line.first_stalled", stalled_on=stalled_on):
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
        host=run.owner or run.home,
        twin=None,
    )
    tx.announce(LaneChanged(run.resource, run.lane))


def join_due(tx: Transaction, home: str) -> None:
    for run in tx.all(Run, "line.due", home=home, now=tx.now, limit=DUE_AT_ONCE):
        join_as_continuation(tx, run)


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
