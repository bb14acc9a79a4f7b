"""Asking again for what a receipt asked for."""

from archond.errors import Invalid, NotFound
from archond.journal import actions, large_inputs, receipts, requests
from archond.journal.receipt_views import ReceiptView
from archond.journal.transaction import Transaction
from archond.model.base import View
from archond.model.receipt import Accepted, Receipt, Request
from archond.model.signal import Match, Signal, trigger_of
from archond.model.values import digest
from archond.operations.base import Context, operation, own_host
from archond.operations.runs.answers import Text
from archond.operations.triggers.submitting import dispatch_and_show
from archond.triggers.file import check_triggers

_AS_RECORDED = "pass --as-recorded to run the binding as it was"


class Replay(View, frozen=True):
    id: str
    host: str | None = None
    """The host that a cold command acts as, for a recorded binding."""
    as_recorded: bool = False
    comment: Text = ""
    only: str | None = None
    """The id of one of its requests, if the other bindings are not to run again."""


@operation("receipt.replay", "admin")
async def replay(context: Context, request: Replay) -> ReceiptView:
    """Start again with a receipt's inputs. A named trigger's binding is taken as it is today."""
    runtime = context.runtime
    receipt = await runtime.read(lambda tx: receipts.get(tx, request.id))
    made = await runtime.read(
        lambda tx: [
            large_inputs.whole_request(tx, each)
            for each in requests.of_receipt(tx, receipt.id)
            if request.only in (None, each.id)
        ]
    )
    if not made:
        raise Invalid(
            f"The receipt is {receipt.outcome}: it resolved no inputs, and bodies are not kept",
            hint="have the sender deliver it again under a new id",
        )

    def accept(tx: Transaction, matches: list[Match]) -> Accepted:
        accepted = ask_again(tx, receipt, made[0], matches)
        actions.note_replay(tx, context.caller, receipt.id, accepted.receipt_id, request.comment)
        return accepted

    if request.as_recorded or (named := trigger_of(receipt.source)) is None:
        recorded = [Match(each.binding, each.revision, each.event_inputs) for each in made]
        accepted = await runtime.commit(lambda tx: accept(tx, recorded))
        return await dispatch_and_show(context, accepted.receipt_id, request.host or runtime.host)

    host, name = named
    if host != own_host(runtime):
        raise Invalid(
            f"Only the host {host!r} knows the binding of its trigger {name!r}",
            hint=f"replay it there, or {_AS_RECORDED}",
        )
    config = await runtime.offload(lambda: check_triggers(runtime.home))
    if name not in config.triggers:
        raise NotFound(f"The trigger {name!r} no longer exists", hint=_AS_RECORDED)

    def accept_as_of_today(tx: Transaction) -> Accepted:
        binding = config.bind(tx, runtime.home, host, config.triggers[name]).binding
        binding = binding.needing(made[0].binding.launch.mounts)
        return accept(tx, [Match(binding, digest(binding), each.event_inputs) for each in made])

    accepted = await runtime.commit(accept_as_of_today)
    return await dispatch_and_show(context, accepted.receipt_id, host)


def ask_again(
    tx: Transaction,
    receipt: Receipt,
    first: Request,
    matches: list[Match],
    reason: str | None = None,
) -> Accepted:
    """Record a receipt that repeats another, and is about the same item or push as `first`."""
    again = Signal(
        receipt.source,
        None,
        receipt.digest,
        "matched",
        reason,
        matches,
        replay_of=receipt.id,
        item=first.item,
        pushed_ref=first.pushed_ref,
    )
    return receipts.accept(tx, again)
