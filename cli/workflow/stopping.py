"""`archon workflow cancel` and `abandon`."""

import socket
from collections.abc import Callable

import asyncclick as click

from archond.operations.runs import stopping
from cli.support.calls import call
from cli.support.commands import command
from cli.support.invocation import flags
from cli.support.output import print_json, say


def _stopping(function: Callable[..., None]) -> click.Command:
    occurrence = click.option("--occurrence", help="Refuse unless this is the open question.")
    comment = click.option("--comment", default="", help="Why, for the record.")
    return command()(click.argument("run_id")(occurrence(comment(function))))


@_stopping
def cancel(run_id: str, occurrence: str | None, comment: str) -> None:
    """Stop a run and all of its processes."""
    _report("cancel", call(stopping.cancel_run, stopping.StopRun(run_id, occurrence, comment)))


@_stopping
def abandon(run_id: str, occurrence: str | None, comment: str) -> None:
    """Give up on a run for good, even one whose owner on another machine does not answer."""
    _report("abandon", call(stopping.abandon_run, stopping.StopRun(run_id, occurrence, comment)))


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
