"""When each daemon on a shared journal was last heard from. Silence is shown, never acted on."""

from msgspec.structs import replace

from archond import clock
from archond.journal.transaction import Transaction
from archond.model.actor import Host
from archond.model.signal import trigger_source

HEARTBEAT_SECONDS = 15
SILENT_AFTER_SECONDS = 60


def seen(tx: Transaction, host: str, home: str) -> None:
    tx.run("hosts.seen", id=host, home=home, now=tx.now)


def forget(tx: Transaction, host: str) -> None:
    tx.run("hosts.forget", id=host)


def has_enabled_triggers(tx: Transaction, host: str) -> bool:
    return bool(tx.value("hosts.has_triggers", prefix=trigger_source(host, "")))


def all_hosts(tx: Transaction) -> list[Host]:
    since = clock.stamp(clock.seconds(tx.now) - SILENT_AFTER_SECONDS)
    return [replace(host, silent=host.seen_at < since) for host in tx.all(Host, "hosts.all")]
