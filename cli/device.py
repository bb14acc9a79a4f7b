"""`archon device`."""

import asyncclick as click

from archond.operations.admin import devices
from archond.operations.base import ById, Nothing
from cli.support.calls import call
from cli.support.commands import Group
from cli.support.invocation import flags
from cli.support.output import ago, print_json, print_table, say

device = Group("device", "See and revoke the browsers that are signed in or get pushes.")


@device.command("list")
def list_devices() -> None:
    """List each browser, with its session and its push subscription."""
    found = call(devices.list_devices, Nothing())
    if flags.json:
        print_json(found)
        return
    print_table(
        ("ID", "NAME", "USER", "LAST USED", "PUSH"),
        [
            (
                *(each.id, each.name, each.user),
                ago(each.last_used_at) if each.last_used_at else "no session",
                each.push and (each.push.error or each.push.service),
            )
            for each in found
        ],
        empty="There are none. Sign one in with `archon open`.",
    )


@device.command()
@click.argument("device_id", metavar="ID")
def revoke(device_id: str) -> None:
    """Sign a browser out, and stop its pushes."""
    ended = call(devices.revoke_device, ById(device_id))
    print_json(ended) if flags.json else say(f"Revoked {ended.name}.")
