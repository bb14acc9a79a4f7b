"""What became of a signal, and why."""

from archond.journal import receipts, requests
from archond.journal.receipt_views import (
    ReceiptSummary,
    ReceiptView,
    RequestView,
    receipt_view,
    request_view,
)
from archond.journal.transaction import Transaction
from archond.model.base import View
from archond.model.receipt import Receipt
from archond.operations.base import ById, Context, Limit, operation


class ListReceipts(View, frozen=True):
    limit: Limit = 50
    source: str | None = None
    before: str | None = None
    """The id of the last receipt of the page before."""


class Inspection(View, frozen=True):
    receipt: ReceiptView
    request: RequestView | None
    """Set when the id was a request's or a run's."""


class Withdrawn(View, frozen=True):
    request_id: str
    withdrawn: bool = True


@operation("receipt.list", "read")
async def list_receipts(context: Context, request: ListReceipts) -> list[ReceiptSummary]:
    """Receipts, newest first."""

    def page(tx: Transaction) -> list[Receipt]:
        before = receipts.get(tx, request.before).seq if request.before else None
        return receipts.page(tx, request.source, before, request.limit)

    return [
        ReceiptSummary(
            each.id, each.source, each.delivery_id, each.outcome, each.reason, each.received_at
        )
        for each in await context.runtime.read(page)
    ]


@operation("receipt.inspect", "read")
async def inspect(context: Context, request: ById) -> Inspection:
    """A receipt or request, with each rule that was applied and whatever it waits for."""

    def look(tx: Transaction) -> Inspection:
        receipt = receipts.get(tx, request.id)
        asked = requests.find(tx, request.id)
        return Inspection(receipt_view(tx, receipt), request_view(tx, asked) if asked else None)

    return await context.runtime.read(look)


@operation("request.withdraw", "admin")
async def withdraw(context: Context, request: ById) -> Withdrawn:
    """Take a waiting request out of the line. A receipt's id names its only request."""

    def take_out(tx: Transaction) -> Withdrawn:
        found = requests.named(tx, request.id) or requests.get(tx, request.id)
        requests.withdraw(tx, found.id)
        return Withdrawn(found.id)

    return await context.runtime.commit(take_out)
