"""Which resources and lanes are in use. Each is found by one step, however long its line is."""

from collections.abc import Iterator

from archond.journal.transaction import Transaction
from archond.model.admission import Place
from archond.model.run import Run

_FRONT = 50


def waited_for(tx: Transaction) -> Iterator[str]:
    name = ""
    while name := tx.value("line.first_lane_of_next_resource", resource=name):
        yield name


def held(tx: Transaction) -> Iterator[str]:
    """Without the resource that a run started by hand has to itself."""
    name = ""
    while name := tx.value("occupancy.next_held", after=name):
        yield name


def lanes_waited_for(tx: Transaction, resource: str) -> Iterator[str]:
    return _lanes(tx, "occupancy.next_lane_waited_for", resource)


def lanes_held(tx: Transaction, resource: str) -> Iterator[str]:
    return _lanes(tx, "occupancy.next_lane_held", resource)


def _lanes(tx: Transaction, query: str, resource: str) -> Iterator[str]:
    lane = None
    while (lane := tx.value(query, resource=resource, after=lane)) is not None:
        yield lane


def holders(tx: Transaction, resource: str, lane: str) -> list[str]:
    return [row[0] for row in tx.rows("line.holders", resource=resource, lane=lane)]


def front(tx: Transaction, resource: str, lane: str) -> list[Place]:
    """In the order in which they would start: what waits for a time comes last."""
    places = tx.all(Place, "occupancy.front", resource=resource, lane=lane, limit=_FRONT)
    return sorted(places, key=lambda place: (bool(place.aside or place.over_rate), place.rank))


def count_waiting(tx: Transaction, resource: str, lane: str, at_most: int) -> int:
    return int(tx.value("occupancy.count_waiting", resource=resource, lane=lane, limit=at_most))


def holding_checkouts(tx: Transaction, limit: int) -> list[Run]:
    return tx.all(Run, "occupancy.checkouts", limit=limit)
