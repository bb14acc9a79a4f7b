"""Archon's `trigger` commands: tables on a terminal, and JSON in a pipe."""

import sys
from pathlib import Path

import asyncclick as click

from archond.config.files import read_json
from archond.config.home import cli_identity
from archond.errors import Invalid, NotFound
from archond.journal.receipt_views import ReceiptView, RequestView
from archond.model.signal import Rule
from archond.model.values import MESSAGE, Inputs, as_value
from archond.operations.base import ById
from archond.operations.triggers import receipts
from cli.support.calls import call, call_as_host, call_here, cold
from cli.support.commands import command
from cli.support.output import ago, json_when_piped, note, print_facts, print_json, print_table, say

_FILE = click.Path(dir_okay=False, path_type=Path)


@command()
@click.argument("name", required=False)
@click.option("--config", type=_FILE, help="A JSON file with one binding, in place of NAME.")
@click.option("--delivery-id", help="Firing again with this id starts nothing again.")
@click.option("--inputs", "inputs_file", type=_FILE, help="A JSON object of event inputs.")
@click.option("--message", metavar="TEXT", help="What the run gets as $ARGUMENTS.")
@click.option("--follow", "-f", is_flag=True, help="Show its output, and exit with its outcome.")
def fire(
    name: str | None,
    config: Path | None,
    delivery_id: str | None,
    inputs_file: Path | None,
    message: str | None,
    follow: bool,
) -> None:
    """Ask for one run of a named trigger, or of the binding in a file."""
    from archond.operations.triggers import fire_file

    inputs = read_json(inputs_file, Inputs) if inputs_file else {}
    if message is not None:
        if message.encode(errors="replace").decode() != message:
            raise Invalid("The message is not UTF-8 text")
        inputs[MESSAGE] = as_value(message)
    if delivery_id == "":
        raise Invalid("--delivery-id is empty")
    if config and not name:
        file = read_json(config, fire_file.FireFile)
        receipt = call_as_host(
            file.binding.host_id, fire_file.fire, fire_file.Fire(file, delivery_id, inputs)
        )
    elif name and not config:
        from archond.operations.triggers.fire_named import FireTrigger, fire_trigger

        receipt = call(fire_trigger, FireTrigger(name, delivery_id, inputs))
    else:
        raise Invalid("Give either a trigger's name or --config FILE")
    _follow(receipt) if follow else _finish_with(receipt)


def _follow(receipt: ReceiptView) -> None:
    """Only a run that completes is a success: a request that was skipped did no work."""
    from archond.operations.triggers.logs import follow_request
    from cli.support.pieces import show

    request_id = next((each.request_id for each in receipt.bindings), None)
    if request_id is None:
        raise NotFound(f"The receipt {receipt.id} has no request to follow: {receipt.reason}")
    if receipt.repeat:
        note("-- this delivery id was fired before, so nothing new was asked for")
    last = show(follow_request(cold(), request_id))
    sys.exit(0 if last and last.outcome == "completed" else 1)


@command()
@click.argument("receipt_id")
@click.option("--as-recorded", is_flag=True, help="Use the binding as it was, and not today's.")
@click.option("--comment", default="", help="Why, for the record.")
def replay(receipt_id: str, as_recorded: bool, comment: str) -> None:
    """Start again from a receipt's inputs, as a new receipt that is linked to it."""
    from archond.operations.triggers import replaying

    bindings = call(receipts.inspect, ById(receipt_id)).receipt.bindings
    host = next((each.host_id for each in bindings if each.request_id), None)
    request = replaying.Replay(receipt_id, host, as_recorded, comment)
    _finish_with(call_as_host(host, replaying.replay, request))


def _finish_with(receipt: ReceiptView) -> None:
    print_receipt(receipt)
    for each in receipt.bindings if json_when_piped() else ():
        if each.status == "pending":
            note(f"Not started yet: {each.explanation}")
    if rejected := [each for each in receipt.bindings if each.status == "rejected"]:
        for each in rejected:
            level = "Rejected before" if receipt.repeat else "Error"
            note(f"{level}: {each.error}: {each.explanation}", even_if_quiet=True)
        # A poll script that meets the same bad item again must get on with the rest.
        sys.exit(0 if receipt.repeat else 1)


@command()
@click.option("--host", required=True, help="The host id whose requests to start.")
def drain(host: str) -> None:
    """Prepare and start all that a host can, once."""
    from archond.operations.runs import dispatch

    drained = call_as_host(host, dispatch.drain, dispatch.Drain(host))
    print_json(drained) if json_when_piped() else say(f"Drained {host}.")
    sys.exit(1 if drained.rejected else 0)


@command()
@click.argument("id_", metavar="ID")
def inspect(id_: str) -> None:
    """Say what became of a receipt, request or triggered run, and why."""
    found = call(receipts.inspect, ById(id_))
    _print_request(found.request) if found.request else print_receipt(found.receipt)


@command()
@click.argument("request_id")
def withdraw(request_id: str) -> None:
    """Take a waiting request out of the line."""
    withdrawn = call(receipts.withdraw, ById(request_id))
    print_json(withdrawn) if json_when_piped() else say(f"Withdrew {request_id}.")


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
    """Run the bindings' `finally` commands that are due, in this process."""
    import gc

    from archond.operations.base import own_host
    from supervisors import foreground

    gc.enable()
    foreground.run_owed_finally(cold(), host or own_host(cold()))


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


@command()
def whoami() -> None:
    """Print the user id that a binding needs in order to run as you."""
    from archond.operations.admin import users

    me = call(users.whoami, users.Identify(cli_identity()))
    if json_when_piped():
        print_json(me)
    else:
        print_facts({"runAsUserId": me.run_as_user_id, "cliIdentity": me.cli_identity})


def print_receipt(receipt: ReceiptView) -> None:
    if json_when_piped():
        print_json(receipt)
        return
    print_facts(
        {
            "receipt": receipt.id,
            "source": receipt.source_instance_id,
            "delivery": receipt.delivery_id,
            "received": f"{receipt.received_at} ({ago(receipt.received_at)})",
            "repeat": "yes, so nothing new was asked for" if receipt.repeat else None,
            "replay of": receipt.replay_of,
            "outcome": receipt.outcome,
            "reason": receipt.reason,
        }
    )
    for action in receipt.actions:
        made = f" (as {action.receipt_id})" if action.replay_of == receipt.id else ""
        say(f"{action.at}  {action}{made}")
    for each in receipt.bindings:
        print()
        print_facts(
            {
                "binding": f"{each.binding_id} on {each.host_id}",
                "request": each.request_id,
                "status": each.request_status or each.status,
                "why": each.explanation,
            }
        )
        print_rules(each.rules)


def _print_request(request: RequestView) -> None:
    if json_when_piped():
        print_json(request)
        return
    recovery = request.run.recovery if request.run else None
    print_facts(
        {
            "request": request.id,
            "receipt": request.receipt_id,
            "binding": f"{request.binding_id} on {request.host_id}",
            "resource": request.resource,
            "lane": request.lane,
            "overlap": request.overlap,
            "status": request.status,
            "why": request.explanation,
            "see": request.run and request.run.inspect_command,
            "to retry": recovery and " ".join(recovery.retry_pending_argv or ()),
            "to give up": recovery and recovery.abandon_command,
        }
    )
    print_rules(request.rules)


def print_rules(rules: list[Rule]) -> None:
    if rules:
        print_table(
            ("RULE", "WANTED", "SEEN", ""),
            (
                (
                    rule.subject,
                    " or ".join(rule.wanted),
                    "(missing)" if rule.seen is None else rule.seen,
                    "ok" if rule.passed else "failed",
                )
                for rule in rules
            ),
        )
