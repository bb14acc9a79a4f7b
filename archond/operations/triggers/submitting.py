"""Recording a signal that is already matched, and showing whoever sent it what became of it."""

from msgspec.structs import replace

from archond.journal import large_inputs, receipts
from archond.journal.receipt_views import ReceiptView, pruned_view, receipt_view
from archond.model.receipt import Accepted
from archond.model.signal import Signal
from archond.operations.base import Context, operation
from archond.operations.runs import dispatch


@operation("signal.submit", "admin")
async def submit(context: Context, request: Signal) -> Accepted:
    """Record a signal durably. Its hosts take it from there."""
    accept = large_inputs.sized(request, lambda tx: receipts.accept(tx, request))
    return await context.runtime.commit(accept)


async def conclude_firing(
    context: Context, signal: Signal, accepted: Accepted, host: str | None
) -> ReceiptView:
    """The answer to a person's or a script's firing. A repeat gives what is left of the first."""
    receipt_id, repeat = accepted.receipt_id, accepted.status == "duplicate"
    if repeat and not await context.runtime.read(lambda tx: receipts.find(tx, receipt_id)):
        return pruned_view(receipt_id, signal)
    return replace(await dispatch_and_show(context, receipt_id, host), repeat=repeat)


async def dispatch_and_show(context: Context, receipt_id: str, host: str | None) -> ReceiptView:
    """A receipt, once `host` has done what it can for it. A daemon acts only as its own host."""
    runtime = context.runtime
    if host and (host == runtime.host or not runtime.is_daemon):
        await dispatch.dispatch_receipt(context, host, receipt_id)
    return await runtime.read(lambda tx: receipt_view(tx, receipts.get(tx, receipt_id)))
