"""Each resource's capacity, and who holds it or waits for it."""

from archond.journal import line
from archond.journal.transaction import Transaction
from archond.model.resource import Holder, Load, Waiter


def capacity(tx: Transaction, name: str) -> int:
    return tx.value("resources.by_name", name=name) or 1


def declare(tx: Transaction, name: str, capacity: int, defined_in: str | None) -> str | None:
    """Record a capacity, or say why it conflicts. Only the file that set one can change it."""
    known = tx.rows("resources.by_name", name=name)
    if known:
        held, definer = known[0]
        if held == capacity:
            return None
        if defined_in is None or defined_in != definer:
            return f"resource {name!r} has capacity {held}, not {capacity}; use a new resource name"
        for lane in line.lanes_of(tx, name):
            tx.announce(lane)
    tx.run("resources.save", name=name, capacity=capacity, defined_in=defined_in)
    return None


def capacities(tx: Transaction, after: str, limit: int) -> dict[str, int]:
    """One page of resources, in order of name."""
    return dict(tx.rows("resources.page", after=after, limit=limit))


def holders(tx: Transaction, name: str, limit: int) -> list[Holder]:
    return tx.all(Holder, "resources.holders", name=name, limit=limit)


def waiters(tx: Transaction, name: str, limit: int) -> list[Waiter]:
    return tx.all(Waiter, "resources.waiting", name=name, limit=limit)


def loads(tx: Transaction) -> list[Load]:
    return tx.all(Load, "health.resources")


def count_waiting(tx: Transaction) -> int:
    """For all resources together."""
    return int(tx.value("health.waiting"))
