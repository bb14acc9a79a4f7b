"""`archon trigger list`."""

import asyncclick as click

from archond.operations.triggers import receipt_listing
from cli.support.calls import call
from cli.support.commands import command
from cli.support.output import ago, json_when_piped, note, print_json, print_table


@command("list")
@click.option("--limit", type=click.IntRange(1, 1000), default=50, show_default=True)
def list_receipts(limit: int) -> None:
    """List the signals that have come, newest first."""
    found = call(receipt_listing.list_receipts, receipt_listing.ListReceipts(limit))
    empty = "No signal has come yet. `archon trigger status` lists triggers."
    if json_when_piped():
        print_json(found)
        if not found:
            note(empty)
        return
    print_table(
        ("ID", "RECEIVED", "SOURCE", "DELIVERY", "OUTCOME", "REASON"),
        (
            (r.id, ago(r.received_at), r.source_instance_id, r.delivery_id, r.outcome, r.reason)
            for r in found
        ),
        empty=empty,
    )
    if found:
        note("\nThese are the times that a trigger fired. `archon trigger status` lists triggers.")
