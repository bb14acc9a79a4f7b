"""`trigger fire --config`: one run of the binding in one of Archon's JSON trigger files."""

from typing import Annotated, Literal

from msgspec import Meta

from archond.journal import requests
from archond.journal.receipt_views import ReceiptView
from archond.model.base import Name, Strict, View
from archond.model.binding import Binding
from archond.model.signal import Match, Signal
from archond.model.values import Inputs, digest, digest_of_meaning
from archond.operations.base import Context, operation
from archond.operations.triggers.submitting import conclude_firing, submit


class FiredBinding(Binding, frozen=True, kw_only=True):
    binding_revision: str | None = None


class FileSchedule(Strict, frozen=True):
    interval_seconds: Annotated[int, Meta(ge=1)]
    run_at_load: bool


class FireFile(Strict, frozen=True):
    """The JSON file of `trigger fire --config`."""

    version: Literal[1]
    source_instance_id: Name
    binding: FiredBinding
    schedule: FileSchedule

    def __post_init__(self) -> None:
        if self.source_instance_id.startswith("trigger:"):
            raise ValueError("sourceInstanceId has the reserved prefix 'trigger:'")


class Fire(View, frozen=True):
    config: FireFile
    delivery_id: Name | None = None
    inputs: Inputs = {}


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
        by_event=False,
    )
    accepted = await submit(context, signal)
    made = await context.runtime.read(lambda tx: requests.of_receipt(tx, accepted.receipt_id))
    return await conclude_firing(context, signal, accepted, made[0].host if made else None)
