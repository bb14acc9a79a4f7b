"""`archon resources`."""

import asyncclick as click

from archond.operations.runs.resources import ListResources, list_resources
from cli.support.calls import call
from cli.support.commands import command
from cli.support.invocation import flags
from cli.support.output import print_json, print_table


@command()
@click.option("--limit", type=click.IntRange(1, 1000), default=50, show_default=True)
@click.option("--after", default="", help="Start after this resource.")
def resources(limit: int, after: str) -> None:
    """Show who holds each resource, and who waits."""
    found = call(list_resources, ListResources(after, limit))
    if flags.json:
        print_json(found)
        return
    print_table(
        ("RESOURCE", "CAPACITY", "WAITING", "HELD BY"),
        (
            (
                each.name,
                each.capacity,
                f"{len(each.waiting)}{'+' * each.more_waiting}",
                " ".join(holder.id[:8] for holder in each.holders),
            )
            for each in found
        ),
        empty="No run has asked for a resource yet.",
    )
