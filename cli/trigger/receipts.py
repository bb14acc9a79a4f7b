"""Asking for a run, and seeing or changing what became of the request."""

import sys
from pathlib import Path

import asyncclick as click

from archond.config.files import read_json
from archond.errors import Invalid, NotFound
from archond.journal.receipt_views import BindingView, ReceiptView
from archond.model.values import MESSAGE, Inputs, as_value
from archond.operations.base import ById
from archond.operations.triggers import receipts
from cli.support.calls import call, call_as_host, cold
from cli.support.commands import command
from cli.support.invocation import flags
from cli.support.options import FILE
from cli.support.output import json_when_piped, note, print_json, say, with_local_times
from cli.trigger.receipt_views import print_receipt, print_request


@command()
@click.argument("name", required=False)
@click.option("--config", type=FILE, help="A trigger file of Archon's, in place of NAME.")
@click.option("--delivery-id", help="Firing again with this id starts nothing again.")
@click.option("--inputs", "inputs_file", type=FILE, help="A JSON object of event inputs.")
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
    """Run a trigger's job now."""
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
    if follow:
        _follow(receipt)
    elif name and not (json_when_piped() or flags.verbose or receipt.repeat or _rejected(receipt)):
        became = "; ".join(each.explanation for each in receipt.bindings)
        say(f"Fired {name}: {with_local_times(became)}.")
        note(f"To see what it prints: archon logs {name} --follow")
    else:
        _finish_with(receipt)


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
@click.option("--as-recorded", is_flag=True, help="Run the job as it was then, and not today's.")
@click.option("--comment", default="", help="Why, for the record.")
def replay(receipt_id: str, as_recorded: bool, comment: str) -> None:
    """Ask again with the inputs of an earlier signal."""
    from archond.operations.triggers import replaying

    bindings = call(receipts.inspect, ById(receipt_id)).receipt.bindings
    host = next((each.host_id for each in bindings if each.request_id), None)
    request = replaying.Replay(receipt_id, host, as_recorded, comment)
    _finish_with(call_as_host(host, replaying.replay, request))


def _rejected(receipt: ReceiptView) -> list[BindingView]:
    return [each for each in receipt.bindings if each.status == "rejected"]


def _finish_with(receipt: ReceiptView) -> None:
    print_receipt(receipt)
    for each in receipt.bindings if json_when_piped() else ():
        if each.status == "pending":
            note(f"Not started yet: {each.explanation}")
    if rejected := _rejected(receipt):
        for each in rejected:
            level = "Rejected before" if receipt.repeat else "Error"
            note(f"{level}: {each.error}: {each.explanation}", even_if_quiet=True)
        # A poll script that meets the same bad item again must get on with the rest.
        sys.exit(0 if receipt.repeat else 1)


@command()
@click.argument("id_", metavar="ID")
def inspect(id_: str) -> None:
    """Say what became of a signal or its run, and why."""
    found = call(receipts.inspect, ById(id_))
    print_request(found.request) if found.request else print_receipt(found.receipt)


@command()
@click.argument("request_id")
def withdraw(request_id: str) -> None:
    """Take a waiting request out of the line."""
    withdrawn = call(receipts.withdraw, ById(request_id))
    print_json(withdrawn) if json_when_piped() else say(f"Withdrew {request_id}.")
