"""Each resource's capacity."""

from archond.journal import line
from archond.journal.transaction import Transaction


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
