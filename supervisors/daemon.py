"""The daemon's life: check everything, run the tree, and stop cleanly."""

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
from archond.config.triggers import check_triggers, host_id
from archond.errors import ArchonError, ConfigError
from archond.journal import store
from archond.log import log
from archond.model.actor import ActorState
from archond.operations.cold import Cold
from archond.sources.loading import load_sources
from archond.system.owners import become_daemon
from supervisors.supervisor import Branch, Supervisor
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
    root = Supervisor(tree, _log_failure)
    runtime.tree = lambda: _states(root)
    async with trio.open_nursery() as nursery:
        await nursery.start(root.run)
        log.info("daemon_started", version=__version__, home=runtime.home.path, host=runtime.host)
        if runtime.host is None:
            log.warning(
                "no_host", hint="receipts are only recorded; run `archon init` to start runs"
            )
        await anext(signals)

        log.info(
            "daemon_stopping", grace_seconds=GRACE_SECONDS, hint="signal again to stop at once"
        )
        runtime.stopping.set()
        nursery.start_soon(_stop_gently, root, nursery.cancel_scope)
        await anext(signals)
        nursery.cancel_scope.cancel()
    log.info("daemon_stopped")


async def serve(home: Home) -> None:
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    if soft < _DESCRIPTORS:
        wanted = _DESCRIPTORS if hard == resource.RLIM_INFINITY else min(hard, _DESCRIPTORS)
        resource.setrlimit(resource.RLIMIT_NOFILE, (wanted, hard))
    with trio.open_signal_receiver(signal.SIGTERM, signal.SIGINT, signal.SIGHUP) as signals:
        await run_daemon(*assemble(home), signals)


async def _stop_gently(root: Supervisor, everything: trio.CancelScope) -> None:
    with trio.move_on_after(GRACE_SECONDS):
        for path in INTAKE:
            branch, _, name = path.rpartition("/")
            await (root.below(branch) if branch else root).stop(name)
        await root.below("runs").wait_for_managed()
    everything.cancel()


def _require_free_host(home: Home, host: str | None) -> None:
    from archond.journal.postgres import Postgres

    with closing(store.connect(home)) as database:
        assert isinstance(database, Postgres)
        database.listen_as(host)


def _log_failure(actor: str, error: Exception, restart_in: float | None) -> None:
    trace = None if isinstance(error, ArchonError) else error
    log.error("actor_failed", actor=actor, error=str(error), restart_in=restart_in, exc_info=trace)


def _states(supervisor: Supervisor) -> list[ActorState]:
    return [
        ActorState(
            child.name,
            child.running,
            child.restarts,
            child.last_error,
            _states(child.branch) if child.branch else [],
        )
        for child in supervisor.children
    ]
