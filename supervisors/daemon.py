"""The daemon's start: check everything, and then run the tree until `Lifetime` ends it."""

import os
import resource
import signal
from collections.abc import AsyncIterator, Mapping
from contextlib import closing, suppress
from functools import partial
from importlib import import_module

import trio

from actors import systemd
from actors.listeners.http import open_port
from actors.runtime.live import Live
from archond import __version__
from archond.blocking.at_hand import guard_this_thread
from archond.blocking.waiting import in_thread
from archond.config.console import console_address
from archond.config.credentials import sources_file
from archond.config.home import Home
from archond.config.secrets import withheld_names
from archond.config.settings import read_settings
from archond.errors import ArchonError, ConfigError
from archond.journal import store
from archond.log import log
from archond.model.actor import ActorState
from archond.operations.cold import Cold
from archond.sources.interface import WebhookSource
from archond.sources.loading import load_sources
from archond.system import handover
from archond.system.daemon_client import running_daemon
from archond.system.owners import become_daemon
from archond.triggers.file import TriggersFile, check_triggers, host_id
from supervisors.lifetime import Lifetime
from supervisors.supervisor import Branch, Supervisor, Worker
from supervisors.tree import daemon_tree

_DESCRIPTORS = 8192
_REAP_SECONDS = 5


async def serve(home: Home) -> int:
    """Gives the status to exit with."""
    inherited = handover.received()
    systemd.take_variables()
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    if soft < _DESCRIPTORS:
        wanted = _DESCRIPTORS if hard == resource.RLIM_INFINITY else min(hard, _DESCRIPTORS)
        resource.setrlimit(resource.RLIMIT_NOFILE, (wanted, hard))
    await in_thread(partial(_require_answering_files, home))  # A signal still just ends us.
    heeded = [signal.SIGTERM, signal.SIGINT]
    if signal.getsignal(signal.SIGHUP) != signal.SIG_IGN:  # As `nohup` leaves it.
        heeded.append(signal.SIGHUP)
    with trio.open_signal_receiver(*heeded) as signals:
        lifetime = assemble(home, inherited)
        guard_this_thread(home.path)
        return await run_daemon(lifetime, signals, inherited.children)


async def check(home: Home) -> None:
    """Raise whatever would keep this program from replacing the home's daemon. Changes nothing."""
    await in_thread(partial(_require_answering_files, home))
    triggers, sources = _read_configuration(home)
    store.require_openable(home)
    import_module("actors.listeners.console.app")  # A daemon would miss it only at its first use.
    addresses = {"console": console_address(home)}
    if sources is not None or triggers.wants_webhook_port:
        settings = triggers.listener_in(home)
        addresses["webhooks"] = settings.bind, settings.port
    daemon = running_daemon(home)
    held = {each.rpartition(":")[2] for each in daemon.listeners.values()} if daemon else set()
    for name, (host, port) in addresses.items():
        if str(port) not in held:
            for listener in await open_port(name, host, port):
                await listener.aclose()


def assemble(home: Home, inherited: handover.Handover) -> Lifetime:
    """Raise now, and by name, whatever would keep the daemon from working."""
    cold, host = Cold(home), host_id(home)
    lock = become_daemon(home, cold.owner, host, held=inherited.lock)
    triggers, sources = _read_configuration(home)
    _ = home.real_workspaces  # Finding it follows links, which the loop must not do later.
    runtime = Live(cold, is_daemon=True, host=host)
    runtime.triggers, runtime.inherited = triggers, dict(inherited.listeners)
    if runtime.journal.shared:
        _require_free_host(home, host)
    tree = daemon_tree(runtime, sources)
    runtime.tree = lambda: _states(tree)
    runtime.lifetime = lifetime = Lifetime(runtime, Supervisor(tree, _log_failure), lock)
    return lifetime


async def run_daemon(lifetime: Lifetime, signals: AsyncIterator[int], children: list[int]) -> int:
    async with trio.open_nursery() as nursery:
        nursery.start_soon(_start, lifetime.runtime, lifetime.supervisor, nursery)
        nursery.start_soon(lifetime.heed, signals)
        nursery.start_soon(_reap, children)
        status = await lifetime.run_to_end()
        nursery.cancel_scope.cancel()
    return status


def _require_answering_files(home: Home) -> None:
    """Name one that hangs, before `assemble` waits for it. That reports all else that is wrong."""
    for read in (read_settings, host_id, withheld_names):
        with suppress(ConfigError):
            read(home)


def _read_configuration(home: Home) -> tuple[TriggersFile, Mapping[str, WebhookSource] | None]:
    triggers = check_triggers(home)
    read_settings(home)
    if (port := console_address(home)[1]) and port == triggers.listener_in(home).port:
        raise ConfigError(
            f"The console and the webhook listener are both set to port {port}",
            hint="change PORT, or `port` under [webhook]",
        )
    path = sources_file(home)
    return triggers, load_sources(home, path) if path else None


async def _start(runtime: Live, supervisor: Supervisor, nursery: trio.Nursery) -> None:
    await nursery.start(supervisor.run)
    while runtime.inherited:  # What this configuration no longer listens on.
        runtime.inherited.popitem()[1].close()
    log.info("daemon_started", version=__version__, home=runtime.home.path, host=runtime.host)
    if runtime.host is None:
        log.warning("no_host", hint="receipts are only recorded; run `archon init` to start runs")


async def _reap(children: list[int]) -> None:
    """A keeper or a detached run from before a restart would otherwise stay as a zombie."""
    while children := [pid for pid in children if _is_running(pid)]:  # noqa: ASYNC110
        await trio.sleep(_REAP_SECONDS)


def _is_running(child: int) -> bool:
    with suppress(ChildProcessError):
        return os.waitpid(child, os.WNOHANG)[0] == 0
    return False


def _require_free_host(home: Home, host: str | None) -> None:
    from archond.journal.postgres import Postgres

    with closing(store.connect(home)) as database:
        assert isinstance(database, Postgres)
        database.listen_as(host)


def _log_failure(actor: str, error: Exception, restart_in: float | None) -> None:
    trace = None if isinstance(error, ArchonError | TimeoutError) else error
    log.error("actor_failed", actor=actor, error=str(error), restart_in=restart_in, exc_info=trace)


def _states(parent: Branch | Worker) -> list[ActorState]:
    return [
        ActorState(child.name, child.running, child.restarts, child.last_error, _states(child))
        for child in parent.children
    ]
