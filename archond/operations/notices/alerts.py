"""Looking for trouble that no commit announces: silence, and triggers that can't work."""

from collections.abc import Container, Iterator, Mapping, Sequence

from archond import clock
from archond.journal import admission, hosts, line, notices, requests, resources
from archond.journal.transaction import Transaction
from archond.model import alert as alerts
from archond.model.admission import Place
from archond.model.changes import LaneChanged
from archond.model.notice import Alert
from archond.operations.base import Runtime
from archond.operations.triggers.status import TriggerView

UNKNOWN_HOST_SECONDS = 300
"""A host without a daemon shows no sign of life but its drains, so it gets longer."""


def overdue_from(trigger: TriggerView) -> float | None:
    if not (trigger.enabled and trigger.enabled_at and trigger.expect_every_seconds):
        return None
    since = max(trigger.enabled_at, trigger.last_success_at or "")
    return clock.seconds(since) + trigger.expect_every_seconds


def trigger_troubles(trigger: TriggerView, now: float) -> Iterator[Alert]:
    """The alerts that a trigger deserves now. Failed runs are left out: each raised its own."""
    about = trigger.source, trigger.name
    if trigger.status == "unavailable":
        yield alerts.trigger_trouble(*about, "unavailable", "; ".join(trigger.missing))
    elif trigger.status == "failing" and trigger.failures:
        yield alerts.trigger_trouble(*about, "failing", trigger.last_error or "")
    if (deadline := overdue_from(trigger)) and deadline <= now:
        expected = f"It should succeed every {trigger.settings['expect_every']}"
        last = f"last did at {trigger.last_success_at}" if trigger.last_success_at else "never has"
        yield alerts.trigger_trouble(*about, "overdue", f"{expected}, and {last}.")


def silent_hosts(tx: Transaction, lanes: Sequence[LaneChanged], own: Container[str]) -> list[Alert]:
    """An alert for each silent host whose request or run is first in one of these lanes."""
    known = {name: host for host in hosts.all_hosts(tx) for name in (host.id, host.home)}

    def silent_host(place: Place) -> str | None:
        starter = place.host or place.home
        if starter is None or starter in own or place.owner:
            return None
        if host := known.get(starter):
            return host.id if host.silent else None
        arrived = place.host and requests.received_at(tx, place.id)
        waited = clock.seconds(tx.now) - clock.seconds(arrived or tx.now)
        return starter if waited > UNKNOWN_HOST_SECONDS else None

    found = []
    for each in lanes:
        for place in line.front(
            tx, each.resource, each.lane, resources.capacity(tx, each.resource)
        ):
            if name := silent_host(place):
                wait = admission.why_waiting(tx, place, each.resource, each.lane)
                if wait.cause in ("host", "preparation"):
                    verb = "workflow cancel" if place.kind == "continuation" else "trigger withdraw"
                    remedy = f"archon {verb} {place.id}"
                    found.append(alerts.host_silent(name, each.resource, remedy))
    return found


async def settle(
    runtime: Runtime, watch: str, raised: Sequence[Alert], cleared: Mapping[str, str]
) -> None:
    """Open alerts, and close others by subject, each with a reason that may be empty."""

    def record(tx: Transaction) -> None:
        for alert in raised:
            notices.raise_alert(tx, alert, watch)
        for subject, why in cleared.items():
            notices.clear_alert(tx, subject, why=why)

    if raised or cleared:
        await runtime.commit(record)
