"""The commands that do a daemon's work for a host that has none running."""

import sys

import asyncclick as click

from archond.errors import Invalid
from cli.support.calls import call, call_as_host, call_here, cold
from cli.support.commands import command
from cli.support.output import json_when_piped, print_json, say


@command()
@click.option("--host", required=True, help="The host id whose requests to start.")
def drain(host: str) -> None:
    """Prepare and start all that a host can, once."""
    from archond.operations.runs import dispatch

    drained = call_as_host(host, dispatch.drain, dispatch.Drain(host))
    print_json(drained) if json_when_piped() else say(f"Drained {host}.")
    sys.exit(1 if drained.rejected else 0)


@command()
@click.argument("run_id")
@click.option("--host", help="Refuse the run unless it is this host's.")
def execute(run_id: str, host: str | None) -> None:
    """Execute an admitted run that is still pending, in this process."""
    from archond.operations.runs import starting
    from cli.support.foreground import execute_and_exit

    claimed = call_here(starting.claim_run, starting.ClaimRun(run_id, host))
    execute_and_exit(claimed, stay=claimed.receipt_id is None)


@command("run-finally")
@click.option("--host", help="Act as this host, and not as the home's own.")
def run_finally(host: str | None) -> None:
    """Run the `finally` commands that are due, in this process."""
    import gc

    from archond.operations.base import own_host
    from supervisors.finally_runner import run_owed_finally

    gc.enable()
    run_owed_finally(cold(), host or own_host(cold()))


@command("recover-preparation")
@click.argument("receipt_id")
@click.argument("binding_id")
@click.option("--owner", required=True, help="The owner id that `inspect` shows.")
@click.option("--yes", is_flag=True, help="Confirm that this process has stopped.")
def recover_preparation(receipt_id: str, binding_id: str, owner: str, yes: bool) -> None:
    """Let a request be prepared again after its preparer stopped."""
    from archond.operations.runs import recovery

    if not yes:
        raise Invalid(f"First make sure that {owner} has stopped", hint="then pass --yes")
    done = call(
        recovery.recover_preparation, recovery.RecoverPreparation(receipt_id, binding_id, owner)
    )
    print_json(done) if json_when_piped() else say("The request is pending again; drain its host.")
