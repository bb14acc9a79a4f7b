"""The list of receipts. It imports nothing that can change them, to keep its command quick."""

from archond.journal import listing
from archond.journal.transaction import Transaction
from archond.model.base import View
from archond.model.receipt import Receipt, ReceiptSummary
from archond.operations.base import Context, Limit, operation


class ListReceipts(View, frozen=True):
    limit: Limit = 50
    source: str | None = None
    before: str | None = None
    """The id of the last receipt of the page before."""


@operation("receipt.list", "read")
async def list_receipts(context: Context, request: ListReceipts) -> list[ReceiptSummary]:
    """Receipts, newest first."""

    def page(tx: Transaction) -> list[Receipt]:
        before = None
        if request.before:
            from archond.journal import receipts

            before = receipts.get(tx, request.before).seq
        return listing.receipts(tx, request.source, before, request.limit)

    return [
        ReceiptSummary(
            each.id, each.source, each.delivery_id, each.outcome, each.reason, each.received_at
        )
        for each in await context.runtime.read(page)
    ]
