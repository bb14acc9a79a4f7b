"""`archon workflow changes`."""

import asyncclick as click

from archond.operations.base import ById
from archond.operations.runs.changes import run_changes
from cli.support.calls import call
from cli.support.commands import command
from cli.support.invocation import flags
from cli.support.output import note, print_json, say


@command()
@click.argument("run_id", metavar="ID")
def changes(run_id: str) -> None:
    """Show what a run in a container has changed."""
    found = call(run_changes, ById(run_id))
    if flags.json:
        print_json(found)
        return
    for file in found.files:
        say(f"{file}\n{file.diff}" if file.diff else str(file))
    if found.omitted:
        note(f"{found.omitted} more are not listed.", even_if_quiet=True)
