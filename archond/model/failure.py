"""Work that a signal asked for, and that has failed or could not start."""

from archond.clock import Timestamp
from archond.model.base import View
from archond.model.receipt import Request
from archond.model.values import digest

PUSH = "push:"
"""How the `work` of a push begins."""


class OpenFailure(View, frozen=True):
    """It stays open until the same work completes, or a person dismisses it."""

    request_id: str
    """Also the id of its run, if it has one."""
    receipt_id: str
    source: str
    item: str
    """The poll's item or the file that it was about, if any."""
    work: str
    """Without an item, a digest that tells it from its lane's other work. See `work_of`."""
    subject: str
    """That of the alert which stands for it."""
    failed_at: Timestamp
    error: str


def work_of(request: Request, origin: int) -> str:
    """Equal for two requests of a lane if the later one's success makes up for the other's failure.

    One order's success says nothing of another's, so as a rule they need the same inputs. But a
    push outdates the earlier ones of its branch. It is empty if any later success will do.
    Deliveries that queue, and so don't coalesce, are each work of their own. `origin` tells them
    apart: it is the number of the first receipt that asked for this work.
    """
    binding = request.binding
    any_will_do = binding.overlap == "latest" or binding.events_outdate or not request.event_inputs
    if request.item or any_will_do:
        return ""
    if request.pushed_ref:
        return PUSH + digest(request.pushed_ref)
    inputs = {**request.event_inputs, **request.large_inputs}
    work = digest([(name, inputs[name]) for name in sorted(inputs)])
    return f"{work}:{origin}" if binding.order_matters and binding.overlap == "queue" else work
