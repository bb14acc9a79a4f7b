"""`archon serve`, `stop`, `restart`, `status`, `pause` and `unpause`."""

import gc
import os
import sys
import time
from collections.abc import Iterator
from contextlib import suppress
from typing import Literal

import asyncclick as click
import msgspec

from archond import __version__
from archond.errors import NotFound
from archond.model.actor import ActorState
from archond.operations.admin import daemon, pausing
from archond.operations.admin.disk_use import disk_use
from archond.operations.base import Nothing
from cli.support.calls import call, call_here, home
from cli.support.commands import command
from cli.support.invocation import flags
from cli.support.output import (
    ago,
    note,
    print_facts,
    print_json,
    print_table,
    say,
    with_local_times,
)


@command()
@click.option("--port", type=click.IntRange(0, 65535), help="The console's port. Default: 3090.")
@click.option("--check", is_flag=True, help="Only say whether it could start, or replace a daemon.")
def serve(port: int | None, check: bool) -> None:
    """Run the daemon until it is stopped. Logs go to standard output."""
    import logging

    import trio

    import supervisors.daemon
    from archond.log import log_to
    from archond.system.log_output import drain_standard_output, guard_standard_output
    from archond.system.service import daemon_log

    if port is not None:
        os.environ["PORT"] = str(port)
    if check:
        trio.run(supervisors.daemon.check, home())
        print_json({"canStart": True}) if flags.json else say("The daemon can start.")
        return
    guard_standard_output(daemon_log(home()))
    log_to(
        sys.stdout,
        logging.DEBUG if flags.verbose else logging.WARNING if flags.quiet else logging.INFO,
    )
    gc.freeze()
    gc.enable()
    try:
        sys.exit(trio.run(supervisors.daemon.serve, home()))
    finally:
        drain_standard_output()
        sys.stderr = sys.__stderr__  # An error from here on has no later drain.


@command()
@click.option(
    "--steps",
    type=click.Choice(["wait", "cancel"]),
    help="Start nothing new, and wait for the running steps or cancel their runs.",
)
def stop(steps: Literal["wait", "cancel"] | None) -> None:
    """Stop the daemon, also under a service. Running steps go on, for the next one to adopt."""
    from archond.system import daemon_client

    def tell(count: int | None) -> None:
        if count is None:
            note("Its version can't hand steps over. It waits 30 seconds for them, then ends them.")
        else:
            note(f"Waiting for {_steps(count)}. A plain `archon stop` ends the wait.")

    done = daemon_client.stop(home(), steps or "leave", tell)
    if done.pid is None:
        done = daemon_client.DaemonStopped(None, _see_to_steps_left(steps) or None)
    outcome = f"Stopped the daemon (pid {done.pid})." if done.pid else "No daemon is running."
    if flags.json:
        print_json(done)
    elif not done.steps or steps == "wait":
        say(outcome)
    else:
        fate = "Cancelled" if steps else "Left running, for the next daemon to adopt"
        say(f"{outcome} {fate}: {_steps(done.steps)}.")


def _see_to_steps_left(steps: Literal["wait", "cancel"] | None) -> int:
    """Those that an earlier daemon left to the keeper. Gives how many runs had one."""
    from archond.operations.admin.lifetime import cancel_left
    from archond.operations.runs.recovery import runs_in_keeper

    left = runs_in_keeper(home())
    if left and steps == "cancel":
        call_here(cancel_left, Nothing())
    elif left and steps == "wait":
        note(f"Waiting for {_steps(len(left))}.")
    while steps and left & runs_in_keeper(home()):
        time.sleep(0.1)
    return len(left)


@command()
def restart() -> None:
    """Have the daemon become the installed version. No step stops, and no delivery is refused."""
    from archond.operations.admin.service import restart_daemon_or_service

    now = call_here(restart_daemon_or_service, Nothing())
    print_json(now) if flags.json else say(f"The daemon (pid {now.pid}) runs {now.version}.")


@command()
def status() -> None:
    """Show the daemon, its listeners and its actors. Exits with 1 unless it can do its work."""
    found = call(daemon.status, Nothing())
    disk = None
    if not found.journal_trouble:
        with suppress(NotFound):  # From a daemon that has yet to be restarted after an upgrade.
            disk = call(disk_use, Nothing())
    if flags.json:
        print_json(msgspec.to_builtins(found) | {"disk": disk})
    else:
        hosts = (f"{h.id} ({'silent, ' * h.silent}seen {ago(h.seen_at)})" for h in found.hosts)
        print_facts(
            {
                "daemon": f"pid {found.pid}"
                if found.pid
                else "not running; start it with `archon serve`",
                "stopping": "once its running steps have ended" if found.stopping else None,
                "paused": found.paused and with_local_times(str(found.paused)),
                "version": found.version
                if found.version == __version__
                else f"{found.version}, and this command is {__version__}; run `archon restart`",
                "home": found.home,
                "journal": found.store,
                "disk": disk and str(disk),
                "trouble": found.journal_trouble,
                "keeper": found.keeper_trouble,
                "host": found.host
                or (found.pid and "none, so it starts nothing; run `archon init`"),
                "hosts": ", ".join(hosts),
                **found.listeners,
                "runs": ", ".join(f"{count} {name}" for name, count in found.runs.items()),
                "running": "; ".join(f"{fate}: {n}" for fate, n in found.unattended.items()),
            }
        )
        if found.actors:
            print()
            print_table(("ACTOR", "STATE", "RESTARTS", "LAST ERROR"), _rows(found.actors))
    sys.exit(0 if found.pid and not (found.journal_trouble or found.keeper_trouble) else 1)


@command()
@click.option("--for", "length", metavar="DURATION", help="End it by itself after so long.")
def pause(length: str | None) -> None:
    """Keep recording signals, and start nothing, on any host. What is running goes on."""
    state = call(pausing.pause, pausing.BeginPause(length))
    print_json(state) if flags.json else say(with_local_times(f"{state.paused}."))


@command()
def unpause() -> None:
    """End a pause, and start what has waited."""
    state = call(pausing.unpause, Nothing())
    print_json(state) if flags.json else say("Unpaused: work starts again.")


def _steps(count: int) -> str:
    return "1 step" if count == 1 else f"{count} steps"


def _rows(actors: list[ActorState], indent: str | None = None) -> Iterator[tuple[object, ...]]:
    for actor in actors:
        last = actor is actors[-1]
        twig = "" if indent is None else indent + ("└ " if last else "├ ")
        state = "running" if actor.running else "restarting"
        yield twig + actor.name, state, actor.restarts or "", actor.last_error
        yield from _rows(
            actor.children, "" if indent is None else indent + ("  " if last else "│ ")
        )
