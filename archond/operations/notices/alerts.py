"""Looking for trouble that is no one trigger's: silent hosts, standstills and broken files."""

from collections.abc import Collection, Container, Sequence

from archond import clock
from archond.config.home import Home
from archond.config.settings import settings_problem
from archond.config.variables import read_env_file
from archond.errors import ArchonError
from archond.journal import admission, alerts, global_pause, hosts, line, requests, resources
from archond.journal.transaction import Transaction
from archond.model import alert_wording
from archond.model.admission import Place
from archond.model.changes import LaneChanged
from archond.model.notice import Alert
from archond.operations.base import Runtime
from archond.triggers.file import TriggersFile

UNKNOWN_HOST_SECONDS = 300
"""A host without a daemon shows no sign of life but its drains, so it gets longer."""
FORGOTTEN_PAUSE_SECONDS = 12 * 3600
"""Longer than an evening's work on a machine, and shorter than the wait for a daily job."""


def broken_files(home: Home, config: TriggersFile) -> list[Alert]:
    """Blocking."""
    problems = {
        home.triggers: config.problem and f"{config.problem}; its last good version is in force",
        home.settings: settings_problem(home),
    }
    try:
        read_env_file(home.dotenv)
    except ArchonError as error:
        problems[home.dotenv] = f"{error}; runs fail until it is corrected"
    return [
        alert_wording.file_broken(home.id, path.name, why) for path, why in problems.items() if why
    ]


def standstills(home: str, keeper_trouble: str | None, tx: Transaction) -> list[Alert]:
    """What keeps every job from starting."""
    found = [alert_wording.keeper_stuck(home, keeper_trouble)] if keeper_trouble else []
    pause = global_pause.current(tx)
    if pause and not pause.until and clock.after(pause.since, FORGOTTEN_PAUSE_SECONDS) <= tx.now:
        found.append(alert_wording.pause_forgotten(pause.since))
    return found


def gone_hosts(tx: Transaction, own: Container[str]) -> list[Alert]:
    """An alert for each silent host that has enabled triggers, unless its home has a new name."""
    known = hosts.all_hosts(tx)
    alive = {host.home for host in known if not host.silent}
    return [
        alert_wording.host_gone(host.id, host.seen_at)
        for host in known
        if host.home not in alive and host.home not in own
        if hosts.has_enabled_triggers(tx, host.id)
    ]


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
                    found.append(alert_wording.host_holds_up_queue(name, each.resource, remedy))
    return found


async def settle(
    runtime: Runtime, watch: str, raised: Sequence[Alert], cleared: Collection[str]
) -> None:
    """Open alerts, and clear others by subject."""

    def record(tx: Transaction) -> None:
        for alert in raised:
            alerts.raise_alert(tx, alert, watch)
        for subject in cleared:
            alerts.clear_alert(tx, subject)

    if raised or cleared:
        await runtime.commit(record)
