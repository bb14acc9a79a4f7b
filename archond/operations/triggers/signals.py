"""Asking for runs. Every signal, a trigger's too, ends in `journal.receipts.accept`."""

from typing import Annotated, Literal

from msgspec import Meta
from msgspec.structs import replace

from archond.journal import receipts, requests
from archond.model.base import Name, Strict, View
from archond.model.binding import Binding
from archond.model.receipt import Accepted
from archond.model.signal import Match, Signal
from archond.model.values import Inputs, digest, digest_of_meaning
from archond.operations.base import Context, Runtime, operation
from archond.operations.runs import dispatch
from archond.operations.triggers.receipt_views import ReceiptView, pruned_view, receipt_view


class FiredBinding(Binding, frozen=True, kw_only=True):
    binding_revision: str | None = None


class Interval(Strict, frozen=True):
    interval_seconds: Annotated[int, Meta(ge=1)]
    run_at_load: bool


class FireFile(Strict, frozen=True):
    """The JSON file of `trigger fire --config`."""

    version: Literal[1]
    source_instance_id: Name
    binding: FiredBinding
    schedule: Interval

    def __post_init__(self) -> None:
        if self.source_instance_id.startswith("trigger:"):
            raise ValueError("sourceInstanceId has the reserved prefix 'trigger:'")


class Fire(View, frozen=True):
    config: FireFile
    delivery_id: Name | None = None
    inputs: Inputs = {}


@operation("signal.submit", "admin")
async def submit(context: Context, request: Signal) -> Accepted:
    """Record a signal durably. Its hosts take it from there."""
    return await context.runtime.commit(lambda tx: receipts.accept(tx, request))


@operation("signal.fire", "operator")
async def fire(context: Context, request: Fire) -> ReceiptView:
    """Ask for one run of the binding in a file, and start it if it can."""
    config = request.config
    binding = config.binding.plain()
    signal = Signal(
        source=config.source_instance_id,
        delivery_id=request.delivery_id,
        digest=digest_of_meaning(request.inputs) if request.delivery_id else digest(request),
        outcome="matched",
        matches=[Match(binding, digest(binding), request.inputs)],
    )
    accepted = await submit(context, signal)
    made = await context.runtime.read(lambda tx: requests.of_receipt(tx, accepted.receipt_id))
    return await conclude_firing(context, signal, accepted, made[0].host if made else None)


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


def own_host(runtime: Runtime) -> str | None:
    from archond.triggers.file import host_id

    return runtime.host if runtime.is_daemon else host_id(runtime.home)
