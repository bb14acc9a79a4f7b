"""Who holds each resource, and who waits for it."""

from archond.journal import resources
from archond.journal.transaction import Transaction
from archond.model.base import View
from archond.model.resource import Holder, Waiter
from archond.operations.base import Context, Limit, operation

SHOWN_EACH = 20


class ListResources(View, frozen=True):
    after: str = ""
    """The name of the last resource of the page before."""
    limit: Limit = 50


class ResourceView(View, frozen=True):
    name: str
    capacity: int
    holders: list[Holder]
    waiting: list[Waiter]
    more_waiting: bool


@operation("resource.list", "read")
async def list_resources(context: Context, request: ListResources) -> list[ResourceView]:
    """Resources by name, each with its holders and the front of its line."""

    def view(tx: Transaction, name: str, capacity: int) -> ResourceView:
        holders = resources.holders(tx, name, SHOWN_EACH)
        waiting = resources.waiters(tx, name, SHOWN_EACH + 1)
        front = sorted(waiting[:SHOWN_EACH], key=lambda waiter: waiter.rank)
        return ResourceView(name, capacity, holders, front, len(waiting) > SHOWN_EACH)

    return await context.runtime.read(
        lambda tx: [
            view(tx, *row) for row in resources.capacities(tx, request.after, request.limit).items()
        ]
    )
