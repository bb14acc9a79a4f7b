"""What has come of receipts in the end: not that they matched, but how their runs went."""

from archond.clock import Timestamp
from archond.journal import listing, receipts, requests
from archond.journal.receipt_views import explain_request
from archond.journal.transaction import Transaction
from archond.model.base import View
from archond.model.receipt import Receipt, Request
from archond.model.run import LIVE
from archond.model.signal import Miss
from archond.operations.base import ById, Context, operation
from archond.operations.triggers.receipt_listing import ListReceipts, page_of
from archond.text import gist

REPLAYS_SHOWN = 10

_GRAVEST_FIRST = (
    *("failed", "rejected", "paused", "running", "pending", "preparing", "queued", "cancelled"),
    *("withdrawn", "superseded", "skipped", "coalesced", "completed", "admitted", "unmatched"),
)
_ENDED = {"completed": "completed", "failed": "failed", "cancelled": "was cancelled"}


class Fate(View, frozen=True):
    """Of one binding."""

    binding_id: str
    state: str
    """The status of its run, or else of its request, or else why it has none."""
    explanation: str
    run_id: str | None = None
    subject: str = ""
    """What it runs if that has another name, and for which item or lane."""


class ReceiptOutcome(View, frozen=True):
    id: str
    source: str
    delivery_id: str | None
    received_at: Timestamp
    reason: str | None
    replay_of: str | None
    state: str
    """The gravest of its bindings', or without any its own outcome."""
    fates: list[Fate]
    """In the order of `ReceiptView.bindings`."""


class ReceiptStory(View, frozen=True):
    outcome: ReceiptOutcome
    replays: list[ReceiptOutcome]
    """The newest receipts that have asked again for the same."""


@operation("receipt.outcomes", "read")
async def list_outcomes(context: Context, request: ListReceipts) -> list[ReceiptOutcome]:
    """Receipts, newest first, each with what has come of it."""
    return await context.runtime.read(
        lambda tx: [_outcome(tx, receipt) for receipt in page_of(tx, request)]
    )


@operation("receipt.story", "read")
async def receipt_story(context: Context, request: ById) -> ReceiptStory:
    """What has come of one receipt, and of its replays."""

    def look(tx: Transaction) -> ReceiptStory:
        receipt = receipts.get(tx, request.id)
        replays = listing.replays(tx, receipt.id, REPLAYS_SHOWN)
        return ReceiptStory(_outcome(tx, receipt), [_outcome(tx, each) for each in replays])

    return await context.runtime.read(look)


def _outcome(tx: Transaction, receipt: Receipt) -> ReceiptOutcome:
    fates = [_of_request(tx, each) for each in requests.of_receipt(tx, receipt.id)]
    fates += map(_of_miss, receipt.misses)
    states = {fate.state for fate in fates}
    return ReceiptOutcome(
        id=receipt.id,
        source=receipt.source,
        delivery_id=receipt.delivery_id,
        received_at=receipt.received_at,
        reason=receipt.reason,
        replay_of=receipt.replay_of,
        state=next((each for each in _GRAVEST_FIRST if each in states), receipt.outcome),
        fates=fates,
    )


def _of_request(tx: Transaction, request: Request) -> Fate:
    run, why = listing.find(tx, request.id), explain_request(tx, request.id)
    state = "failed" if request.finally_error else run.status if run else request.status
    if run and run.status not in LIVE:
        why = why.replace(f"is {run.status}", _ENDED[run.status], 1)
        why += f": {gist(run.error)}" if run.error else ""
    name, workflow = request.binding.binding_id, request.binding.launch.workflow_name
    subject = " for ".join(
        filter(None, ("" if workflow == name else workflow, request.item or request.lane))
    )
    return Fate(name, state, why, run.id if run else None, subject)


def _of_miss(miss: Miss) -> Fate:
    return Fate(miss.binding_id, miss.status, miss.explanation)
