"""Live deliveries that wait for their receipts until older, missed ones have theirs.

`archond/triggers/missed/` says when that is.
"""

from msgspec.structs import replace

from archond.journal import receipts
from archond.journal.transaction import Transaction
from archond.model.base import Record
from archond.model.receipt import Accepted
from archond.model.signal import Signal


class _Row(Record, frozen=True):
    signal: Signal


def add(tx: Transaction, signal: Signal) -> Accepted | None:
    """None if it need not wait, as it starts nothing or has no place in its sender's order."""
    source, delivery_id = signal.source, signal.delivery_id
    if not (signal.matches and delivery_id) or receipts.id_for_delivery(tx, source, delivery_id):
        return None
    for match in signal.matches:  # Once it is answered, it is too late to refuse it.
        receipts.require_user(tx, match.binding)
    signal = replace(signal, occurred_at=signal.occurred_at or tx.now)
    is_new = tx.changed("deferred.insert", source=source, delivery_id=delivery_id, signal=signal)
    return Accepted("", "queued" if is_new else "duplicate")


def find(tx: Transaction, source: str, delivery_id: str) -> Signal | None:
    row = tx.one(_Row, "deferred.by_delivery", source=source, delivery_id=delivery_id)
    return row.signal if row else None


def oldest(tx: Transaction, source: str) -> Signal | None:
    row = tx.one(_Row, "deferred.oldest", source=source)
    return row.signal if row else None


def drop(tx: Transaction, signal: Signal) -> None:
    tx.run("deferred.delete", source=signal.source, delivery_id=signal.delivery_id)


def sources(tx: Transaction) -> list[str]:
    """Those that have any."""
    return [source for (source,) in tx.rows("deferred.sources")]
