"""Giving up a host of a shared journal that is gone for good."""

from archond.errors import Invalid, NotFound
from archond.journal import alerts, hosts
from archond.journal.transaction import Transaction
from archond.model.alert_wording import DISMISSED
from archond.model.base import Name, View
from archond.operations.base import Context, Nothing, operation


class GoneHost(View, frozen=True):
    host: Name


@operation("host.dismiss", "admin")
async def dismiss_host(context: Context, request: GoneHost) -> Nothing:
    """Stop missing a silent host of a shared journal. If it returns, it is watched again."""

    def dismiss(tx: Transaction) -> Nothing:
        host = next((each for each in hosts.all_hosts(tx) if each.id == request.host), None)
        if host is None:
            raise NotFound(f"There is no host {request.host!r}", hint="`archon status` lists them")
        if not host.silent:
            raise Invalid(f"The host {host.id!r} is not silent")
        hosts.forget(tx, host.id)
        alerts.call_off(tx, f"silent:{host.id}", DISMISSED)
        return Nothing()

    return await context.runtime.commit(dismiss)
