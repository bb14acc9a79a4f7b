"""Refusing to resume a run that a later one has passed.

An old notice still has its button, and whoever presses that does not mean a rollback.
"""

from contextlib import suppress

from archond.errors import Conflict, Invalid
from archond.journal import order, requests
from archond.journal.transaction import Transaction
from archond.model.run import Run
from archond.model.signal import trigger_of
from archond.operations.base import Runtime


async def order_matters_for(runtime: Runtime, run: Run) -> bool:
    """By its trigger as that is today, as for `trigger retry`."""
    if run.source and (named := trigger_of(run.source)):
        from archond.triggers.file import read_triggers

        with suppress(Invalid):  # Then its recorded binding decides.
            config = await runtime.offload(lambda: read_triggers(runtime.home))
            return named[1] in config.triggers and config.triggers[named[1]].order_matters
    return False


def require_not_passed(tx: Transaction, run: Run, *, order_matters: bool) -> None:
    later = None
    if run.retry_at:
        later = order.passed_while_waiting(tx, run.id)
    elif run.status == "failed" and (request := requests.find(tx, run.id)):
        binding = request.binding
        newest_wins = binding.overlap == "latest" and request.event_inputs and not request.item
        if order_matters or binding.order_matters or newest_wins:
            later = order.passed(tx, [request]).get(run.id)
    if later:
        raise Conflict(
            f"The later request {later[:8]} has passed this run, which could undo its work",
            hint=f"to go on all the same, run `archon workflow resume {run.id[:8]} --overtaken`",
        )
