"""`archon workflow cancel` and `abandon`."""

import socket

import asyncclick as click

from archond.operations.base import ById
from archond.operations.runs import stopping
from cli.support.calls import call
from cli.support.commands import command
from cli.support.invocation import flags
from cli.support.output import print_json, say


@command()
@click.argument("run_id")
def cancel(run_id: str) -> None:
    """Stop a run and all of its processes."""
    _report("cancel", call(stopping.cancel_run, ById(run_id)))


@command()
@click.argument("run_id")
def abandon(run_id: str) -> None:
    """Give up on a run for good, even one whose owner on another machine does not answer."""
    _report("abandon", call(stopping.abandon_run, ById(run_id)))


def _report(action: str, done: stopping.Stopped) -> None:
    owner: dict[str, object] = {"outcome": "stopped", "pid": done.pid}
    if done.owner != "stopped":
        owner = {
            "outcome": "no_owner_answered",
            "thisHost": socket.gethostname(),
            "recordedHost": done.host,
            "recordedPid": done.pid,
            "recordedUid": None,
            "lastActivityAt": done.last_activity_at,
        }
    if flags.json:
        about = {"runId": done.run_id, "action": action, "workflowName": done.workflow_name}
        print_json({"ok": True, **about, "status": done.status, "owner": owner})
        return
    say(f"Run {done.run_id} of {done.workflow_name} is {done.status}.")
    if done.owner == "no_owner_answered":
        say(f"Its owner, pid {done.pid} on host {done.host}, did not answer and may be at work.")
