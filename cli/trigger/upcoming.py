"""`archon trigger next`."""

import asyncclick as click

from archond.operations.triggers.upcoming import AskUpcoming, upcoming
from cli.support.calls import call
from cli.support.commands import command
from cli.support.output import from_now, json_when_piped, local_time, note, print_json, print_table


@command("next")
@click.option("--within", metavar="DURATION", help="Every time in it, not only each one's next.")
def next_times(within: str | None) -> None:
    """Show what fires next, in order, in this machine's time zone."""
    found = call(upcoming, AskUpcoming(within))
    if json_when_piped():
        print_json(found)
    else:
        print_table(
            ("TIME", "", "TRIGGER", "WHEN"),
            (
                (local_time(each.at), from_now(each.at), each.name, each.description)
                for each in found.due
            ),
            empty=f"No enabled trigger is due {f'within {within}' if within else 'at a set time'}.",
        )
    if found.more:
        note(f"These are the first {len(found.due)}.")
    if found.paused:
        note(f"{found.paused}.", even_if_quiet=True)
    if found.due and not found.daemon:
        note("No daemon is running, so none of these fires until `archon serve`.")
