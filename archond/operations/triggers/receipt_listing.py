"""The list of receipts. It imports nothing that can change them, to keep its command quick."""

from archond import clock
from archond.journal import listing
from archond.journal.transaction import Transaction
from archond.model.base import View
from archond.model.moment import moment
from archond.model.receipt import Receipt, ReceiptSummary
from archond.operations.base import Context, Limit, SearchText, operation


class ListReceipts(View, frozen=True):
    limit: Limit = 50
    source: str | None = None
    before: str | None = None
    """The id of the last receipt of the page before."""
    search: SearchText | None = None
    """Part of a trigger's or source's name, or the start of a receipt's, request's or run's id."""
    since: str | None = None
    until: str | None = None
    """When they were received: a duration back from now, or a date with or without a time."""


@operation("receipt.list", "read")
async def list_receipts(context: Context, request: ListReceipts) -> list[ReceiptSummary]:
    """Receipts, newest first."""
    return [
        ReceiptSummary(
            each.id, each.source, each.delivery_id, each.outcome, each.reason, each.received_at
        )
        for each in await context.runtime.read(lambda tx: page_of(tx, request))
    ]


def page_of(tx: Transaction, request: ListReceipts) -> list[Receipt]:
    before, now = None, clock.now()
    if request.before:
        from archond.journal import receipts

        before = receipts.get(tx, request.before).seq
    since, until = moment("since", request.since, now), moment("until", request.until, now)
    bounds = listing.seqs_between(tx, "receipts", since, until, before)
    criteria = listing.ReceiptCriteria(request.source, *bounds)
    if not (word := (request.search or "").strip()):
        return listing.receipts(tx, criteria, request.limit)
    from archond.journal import search

    return search.receipts(tx, word, criteria, request.limit)
