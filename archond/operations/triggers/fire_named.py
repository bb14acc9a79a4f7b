"""Firing a named trigger by hand."""

from archond.errors import Conflict
from archond.journal import actions
from archond.journal.receipt_views import ReceiptView
from archond.journal.transaction import Transaction
from archond.model.base import Name, View
from archond.model.receipt import Accepted
from archond.model.signal import Match, Signal
from archond.model.values import Inputs, digest
from archond.operations.base import Context, operation
from archond.operations.triggers.lookup import named_trigger
from archond.operations.triggers.submitting import conclude_firing
from archond.sources.verifier import delivery_id


class FireTrigger(View, frozen=True):
    name: str
    delivery_id: Name | None = None
    inputs: Inputs = {}


@operation("trigger.fire", "admin")
async def fire_trigger(context: Context, request: FireTrigger) -> ReceiptView:
    """Ask for a run of an enabled trigger's binding, now."""
    runtime = context.runtime
    config, trigger, host = await named_trigger(runtime, request.name)
    if not trigger.enabled:
        raise Conflict(
            f"The trigger {trigger.name!r} is disabled",
            hint=f"run `archon trigger enable {trigger.name}`",
        )
    trigger.check_fired_by_hand(request.inputs)

    def ask(tx: Transaction) -> tuple[Signal, Accepted]:
        if not runtime.is_daemon:  # Then nothing else has reloaded the file since a hand edit.
            config.put_in_force(tx, runtime.home, host, only=trigger.binding)
        bound = config.bind(tx, runtime.home, host, trigger)
        matches = [Match(bound.binding, digest(bound.binding), request.inputs)]
        signal = Signal(
            bound.source,
            delivery_id(request.delivery_id),
            digest(request.inputs),
            "matched",
            "manual",
            matches,
            by_event=False,
        )
        accepted = bound.record(tx, signal)
        if accepted.status != "duplicate":
            actions.note_firing(tx, context.caller, accepted.receipt_id)
        return signal, accepted

    signal, accepted = await runtime.commit(ask)
    return await conclude_firing(context, signal, accepted, host)
