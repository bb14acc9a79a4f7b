"""`archon serve`, `status`, `pause` and `unpause`."""

import gc
import os
import sys
from collections.abc import Iterator

import asyncclick as click

from archond.model.actor import ActorState
from archond.operations.admin import daemon, pausing
from archond.operations.base import Nothing
from cli.support.calls import call, home
from cli.support.commands import command
from cli.support.invocation import flags
from cli.support.output import ago, print_facts, print_json, print_table, say


@command()
@click.option("--port", type=click.IntRange(0, 65535), help="The console's port. Default: 3090.")
def serve(port: int | None) -> None:
    """Run the daemon until SIGTERM. Logs go to standard output."""
    import logging

    import trio

    from archond.log import log_to
    from supervisors.daemon import serve as serve_home

    if port is not None:
        os.environ["PORT"] = str(port)
    log_to(
        sys.stdout,
        logging.DEBUG if flags.verbose else logging.WARNING if flags.quiet else logging.INFO,
    )
    gc.freeze()
    gc.enable()
    trio.run(serve_home, home())


@command()
def status() -> None:
    """Show the daemon, its listeners and its actors. Exits with 1 unless it can do its work."""
    found = call(daemon.status, Nothing())
    if flags.json:
        print_json(found)
    else:
        hosts = (f"{h.id} ({'silent, ' * h.silent}seen {ago(h.seen_at)})" for h in found.hosts)
        print_facts(
            {
                "daemon": f"pid {found.pid}"
                if found.pid
                else "not running; start it with `archon serve`",
                "paused": found.paused and str(found.paused),
                "version": found.version,
                "home": found.home,
                "journal": found.store,
                "trouble": found.journal_trouble,
                "host": found.host
                or (found.pid and "none, so it starts nothing; run `archon init`"),
                "hosts": ", ".join(hosts),
                **found.listeners,
                "runs": ", ".join(f"{count} {name}" for name, count in found.runs.items()),
            }
        )
        if found.actors:
            print()
            print_table(("ACTOR", "STATE", "RESTARTS", "LAST ERROR"), _rows(found.actors))
    sys.exit(0 if found.pid and not found.journal_trouble else 1)


@command()
@click.option("--for", "length", metavar="DURATION", help="End it by itself after so long.")
def pause(length: str | None) -> None:
    """Keep recording signals, and start nothing, on any host. What is running goes on."""
    state = call(pausing.pause, pausing.BeginPause(length))
    print_json(state) if flags.json else say(f"{state.paused}.")


@command()
def unpause() -> None:
    """End a pause, and start what has waited."""
    state = call(pausing.unpause, Nothing())
    print_json(state) if flags.json else say("archond is not paused.")


def _rows(actors: list[ActorState], indent: str | None = None) -> Iterator[tuple[object, ...]]:
    for actor in actors:
        last = actor is actors[-1]
        twig = "" if indent is None else indent + ("└ " if last else "├ ")
        state = "running" if actor.running else "restarting"
        yield twig + actor.name, state, actor.restarts or "", actor.last_error
        yield from _rows(
            actor.children, "" if indent is None else indent + ("  " if last else "│ ")
        )
