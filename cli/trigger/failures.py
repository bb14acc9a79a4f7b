"""Retrying and dismissing a trigger's open failures."""

import asyncclick as click

from archond.errors import Invalid
from archond.operations.triggers import failures, hosts
from cli.support.calls import call
from cli.support.commands import command
from cli.support.output import json_when_piped, print_json, print_table, say

_ACTIONS = {
    "resumed": "goes on from its failed steps",
    "asked_again": "is asked for again",
    "under_way": "is under way already",
}


@command()
@click.argument("name")
@click.argument("only", metavar="[ITEM_OR_ID]...", nargs=-1)
@click.option("--overtaken", is_flag=True, help="Also deliveries that a later one has passed.")
def retry(name: str, only: tuple[str, ...], overtaken: bool) -> None:
    """Try a trigger's open failures again, or only those named."""
    done = call(failures.retry_failures, failures.RetryFailures(name, list(only), overtaken))
    if json_when_piped():
        print_json(done)
        return
    rows = [(each.request_id, each.item, _ACTIONS[each.action]) for each in done.retries]
    rows += [(each, "", "is left, as it could undo a later delivery's work") for each in done.left]
    print_table(("RUN", "ITEM", "NOW"), rows, empty=f"{name} has no open failure.")
    if done.paused and done.retries:
        say("archond is paused, so they wait for `archon unpause`.")
    if done.left:
        say(
            "A later delivery has completed or is under way, and"
            f" `archon trigger status {name}` shows how it fares.\n"
            "To run what is left all the same, name it or pass --overtaken."
            f" To let it go, run `archon trigger dismiss {name}`."
        )


@command()
@click.argument("name", required=False)
@click.argument("only", metavar="[ITEM_OR_ID]...", nargs=-1)
@click.option("--host", help="Instead, stop missing this silent host.")
def dismiss(name: str | None, only: tuple[str, ...], host: str | None) -> None:
    """Let a trigger's open failures go, or only those named."""
    if host and not name:
        nothing = call(hosts.dismiss_host, hosts.GoneHost(host))
        print_json(nothing) if json_when_piped() else say(f"Dismissed the host {host}.")
    elif name and not host:
        done = call(failures.dismiss_failures, failures.WhichFailures(name, list(only)))
        words = f"Dismissed. Open failures closed: {done.dismissed}."
        print_json(done) if json_when_piped() else say(words)
    else:
        raise Invalid("Give a trigger's name or --host, and not both")
