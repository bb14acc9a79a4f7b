"""The daemon's life: check everything, run the tree, and stop cleanly."""

import os
import resource
import signal
from collections.abc import AsyncIterator
from contextlib import closing

import trio

from actors.runtime.live import Live
from archond import __version__
from archond.config.console import console_address
from archond.config.home import Home
from archond.config.secrets import sources_file
from archond.errors import ArchonError, ConfigError
from archond.journal import store
from archond.log import log
from archond.model.actor import ActorState
from archond.operations.cold import Cold
from archond.sources.loading import load_sources
from archond.system.owners import become_daemon
from archond.triggers.file import check_triggers, host_id
from supervisors.supervisor import Branch, ManagedBranch, Supervisor, Worker
from supervisors.tree import INTAKE, daemon_tree

GRACE_SECONDS = 30
_DESCRIPTORS = 8192


def assemble(home: Home) -> tuple[Live, Branch]:
    """Raise now, and by name, whatever would keep the daemon from working."""
    cold, host = Cold(home), host_id(home)
    become_daemon(home, cold.owner, host)
    triggers = check_triggers(home)
    if (port := console_address(home)[1]) and port == triggers.listener_in(home).port:
        raise ConfigError(
            f"The console and the webhook listener are both set to port {port}",
            hint="change PORT, or `port` under [webhook]",
        )
    path = sources_file(home)
    sources = load_sources(home, path) if path else None
    runtime = Live(cold, is_daemon=True, host=host)
    runtime.triggers = triggers
    if runtime.journal.shared:
        _require_free_host(home, host)
    return runtime, daemon_tree(runtime, sources)


async def run_daemon(runtime: Live, tree: Branch, signals: AsyncIterator[int]) -> None:
    supervisor = Supervisor(tree, _log_failure)
    runtime.tree = lambda: _states(tree)
    async with trio.open_nursery() as nursery:
        nursery.start_soon(_start, runtime, supervisor, nursery)
        await anext(signals)

        log.info(
            "daemon_stopping", grace_seconds=GRACE_SECONDS, hint="signal again to stop at once"
        )
        runtime.stopping.set()
        async with trio.open_nursery() as grace:
            grace.start_soon(_stop_gently, tree, grace.cancel_scope)
            await anext(signals)
            grace.cancel_scope.cancel()
        runtime.keeper.let_go()
        await tree.stop()
        runtime.journal.release()
        if supervisor.left_behind:
            log.error("daemon_stopped", left_behind=[each.path for each in supervisor.left_behind])
            os._exit(1)  # Python would wait for them.
        nursery.cancel_scope.cancel()
    log.info("daemon_stopped")


async def _start(runtime: Live, supervisor: Supervisor, nursery: trio.Nursery) -> None:
    await nursery.start(supervisor.run)
    log.info("daemon_started", version=__version__, home=runtime.home.path, host=runtime.host)
    if runtime.host is None:
        log.warning("no_host", hint="receipts are only recorded; run `archon init` to start runs")


async def serve(home: Home) -> None:
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    if soft < _DESCRIPTORS:
        wanted = _DESCRIPTORS if hard == resource.RLIM_INFINITY else min(hard, _DESCRIPTORS)
        resource.setrlimit(resource.RLIMIT_NOFILE, (wanted, hard))
    with trio.open_signal_receiver(signal.SIGTERM, signal.SIGINT, signal.SIGHUP) as signals:
        await run_daemon(*assemble(home), signals)


async def _stop_gently(tree: Branch, grace: trio.CancelScope) -> None:
    runs = tree.find("runs")
    assert isinstance(runs, ManagedBranch)
    with trio.move_on_after(GRACE_SECONDS):
        for path in INTAKE:
            await tree.find(path).stop()
        await runs.wait_until_empty()
    grace.cancel()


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
