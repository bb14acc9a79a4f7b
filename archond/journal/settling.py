"""Taking a request out of the line, and passing on what it held there."""

from archond.journal import finally_commands, line, rates, spending
from archond.journal.transaction import Transaction
from archond.model.admission import Blocker
from archond.model.finally_command import WITHOUT_A_RUN
from archond.model.receipt import Request, RequestStatus


def settle(
    tx: Transaction,
    request_id: str,
    status: RequestStatus,
    *,
    error: str | None = None,
    reason: str | None = None,
    blocker: Blocker | None = None,
) -> bool:
    """Take a request out of the line for good. False if it had already left."""
    if not tx.changed(
        "requests.settle", id=request_id, status=status, error=error, reason=reason, blocker=blocker
    ):
        return False
    if status in WITHOUT_A_RUN:
        (request,) = tx.all(Request, "requests.by_id", id=request_id)
        finally_commands.owe_for_request(tx, request)
    # Admission looks at the lane again by itself.
    place = line.leave(tx, request_id, wake=status not in ("admitted", "skipped"))
    if place and place.rated:
        if status == "admitted":
            rates.note_start(tx, place)
        if status != "superseded":  # Its turn under the rate goes to the one that replaces it.
            rates.let_through(tx, place.binding)
    # One that is replaced where it is held changes nothing, and must not end the alert.
    is_replaced = place and place.aside == "limit" and status == "superseded"
    if place and place.was_held and status != "admitted" and not is_replaced:
        spending.review(tx, place.binding)
    return True
