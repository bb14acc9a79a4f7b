"""From a trigger's event to a receipt. Its loop, its webhook and a person all come this way."""

from archond.errors import Conflict
from archond.journal import receipts, renaming, triggers
from archond.journal.renaming import Renaming
from archond.journal.transaction import Transaction
from archond.journal.triggers import Progress
from archond.model.base import Record
from archond.model.binding import Binding
from archond.model.receipt import Accepted
from archond.model.signal import Signal
from archond.model.values import digest
from archond.sources.document import Document
from archond.sources.matching import Matcher, signal_of


class BoundTrigger(Record, frozen=True):
    """A trigger on one host, with its binding and that binding's user looked up."""

    source: str
    revision: str
    binding: Binding
    inputs: dict[str, str]
    renamed: Renaming | None = None
    """Set while some of its delivery ids may still be under its old name."""

    def signal(self, event: object, occurred_at: str | None = None) -> Signal:
        """For an event that archond makes itself, which has no id and no rules to pass."""
        document = Document.of(event if self.inputs else None)
        result = Matcher(self.binding, [], self.inputs).match(document.get)
        return signal_of(self.source, None, digest(event), [result], occurred_at)

    def progress(self, tx: Transaction) -> Progress:
        """Its stored progress. That starts afresh if it was disabled, or had another revision."""
        return triggers.enable(tx, self.source, self.binding.binding_id, self.revision)

    def has_receipt(self, tx: Transaction, delivery_id: str) -> bool:
        sources = self.renamed.sources.values() if self.renamed else [self.source]
        return any(receipts.id_for_delivery(tx, source, delivery_id) for source in sources)

    def record(self, tx: Transaction, signal: Signal) -> Accepted:
        """Make a receipt and count it. Another body under a known id is a duplicate too."""
        if self.renamed and signal.delivery_id is not None:
            renaming.move_delivery(tx, self.renamed, signal.delivery_id)
        try:
            accepted = receipts.accept(tx, signal)
        except Conflict:
            first = receipts.id_for_delivery(tx, self.source, signal.delivery_id or "")
            if first is None:
                raise
            accepted = Accepted(first, "duplicate")
        triggers.count(tx, self.source, self.binding.binding_id, accepted)
        return accepted
