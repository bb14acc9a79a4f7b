"""What became of a signal, and why."""

from collections.abc import Callable

from msgspec.structs import replace

from archond.journal import actions, receipts, requests
from archond.journal.receipt_views import ReceiptView, RequestView, receipt_view, request_view
from archond.journal.transaction import Transaction
from archond.model.base import View
from archond.model.receipt import Request
from archond.operations.base import ById, Context, operation


class Inspection(View, frozen=True):
    receipt: ReceiptView
    request: RequestView | None
    """Set when the id was a request's or a run's."""


class Withdrawn(View, frozen=True):
    request_id: str
    withdrawn: bool = True


@operation("receipt.inspect", "read")
async def inspect(context: Context, request: ById) -> Inspection:
    """A receipt or request, with each rule that was applied and whatever it waits for."""

    shown = await _as_the_caller_may_see(context, request.id)

    def look(tx: Transaction) -> Inspection:
        receipt = receipt_view(tx, receipts.get(tx, request.id), shown)
        asked = requests.find(tx, request.id)
        return Inspection(receipt, request_view(tx, shown(asked)) if asked else None)

    found = await context.runtime.read(look)
    receipt = found.receipt
    if not any(action.comment for action in receipt.actions):
        return found
    from archond.operations.runs.masked_inputs import shown_actions

    first, *_ = await context.runtime.read(lambda tx: requests.of_receipt(tx, receipt.id))
    done = await shown_actions(context, receipt.actions, first)
    return replace(found, receipt=replace(receipt, actions=done))


async def _as_the_caller_may_see(context: Context, some_id: str) -> Callable[[Request], Request]:
    if context.caller.may_see_secrets:
        return lambda same: same
    from archond.operations.runs.masked_inputs import masking_of

    made = await context.runtime.read(
        lambda tx: requests.of_receipt(tx, receipts.get(tx, some_id).id)
    )
    return await masking_of(context, made)


@operation("request.withdraw", "admin")
async def withdraw(context: Context, request: ById) -> Withdrawn:
    """Take a waiting request out of the line. A receipt's id names its only request."""

    def take_out(tx: Transaction) -> Withdrawn:
        found = requests.named(tx, request.id) or requests.get(tx, request.id)
        requests.withdraw(tx, found.id)
        actions.note_withdrawal(tx, context.caller, found)
        return Withdrawn(found.id)

    return await context.runtime.commit(take_out)
