"""Each resource's capacity, and who holds it or waits for it."""

from archond.journal import line
from archond.journal.paths import is_same_file
from archond.journal.transaction import Transaction
from archond.model.resource import Holder, Load, Waiter


def capacity(tx: Transaction, name: str) -> int:
    return tx.value("resources.by_name", name=name) or 1


def declare(tx: Transaction, name: str, capacity: int, defined_in: str | None) -> str | None:
    """Record a new resource's capacity, or say why a request's conflicts with the one in force.

    This changes none. A request from the file that defines the resource may be older than the
    file's last reload, or be a replay, so whatever number it carries is passed over.
    """
    if tx.value("resources.has_capacity", name=name, capacity=capacity):
        return None
    known = tx.rows("resources.by_name", name=name)
    if not known:
        tx.run("resources.save", name=name, capacity=capacity, defined_in=defined_in)
        return None
    held, definer = known[0]
    if is_same_file(defined_in, definer):
        return None
    return f"resource {name!r} has capacity {held}, not {capacity}; use a new resource name"


def reload(tx: Transaction, name: str, capacity: int, defined_in: str, *, is_in_use: bool) -> None:
    """Put a file's capacity in force, unless the resource is another file's.

    One that is in use is recorded at once, or a request that set out before this reload could be
    the first to declare it.
    """
    known = tx.rows("resources.by_name", name=name)
    if (is_same_file(defined_in, known[0][1]) and known[0][0] != capacity) if known else is_in_use:
        tx.run("resources.save", name=name, capacity=capacity, defined_in=defined_in)
        for lane in line.lanes_of(tx, name):
            tx.announce(lane)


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
