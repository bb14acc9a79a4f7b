"""`trigger test` and `trigger send`."""

import sys
from collections.abc import Callable
from typing import Any, BinaryIO

import asyncclick as click

from archond.errors import TooLarge
from archond.model.values import as_text
from archond.operations.triggers import testing
from cli.support.calls import call
from cli.support.commands import command
from cli.support.options import pairs
from cli.support.output import json_when_piped, note, print_facts, print_json
from cli.trigger.receipt_views import print_rules

MAX_BODY_BYTES = 16 * 2**20
"""It crosses the control socket as base64."""


def _event_options(function: Callable[..., None]) -> Any:
    body = click.option("--body", type=click.File("rb"), help="A file, or - for standard input.")
    header = click.option("--header", "-H", "headers", multiple=True, metavar="'NAME: VALUE'")
    query = click.option("--query", multiple=True, metavar="NAME=VALUE", help="In its address.")
    return click.argument("name")(body(header(query(function))))


@command()
@_event_options
def test(name: str, body: BinaryIO | None, headers: list[str], query: list[str]) -> None:
    """Show what a delivery, or a poll's result, would do. Nothing is changed."""
    request = testing.TryTrigger(
        name, _read(body), _headers(headers), dict(pairs("--query", query))
    )
    found = call(testing.try_trigger, request)
    if json_when_piped():
        print_json(found)
        return
    for number, verdict in enumerate(found.verdicts):
        inputs = {f"input {key}": as_text(value) for key, value in verdict.inputs.items()}
        facts = {"would be": verdict.outcome, "because": verdict.reason, "id": verdict.delivery_id}
        print(end="\n" if number else "")
        print_facts({**facts, **inputs})
        print_rules(verdict.rules)
    if not found.verdicts:
        note("The result has no items.")
    for each in found.missing if found.enabled else ["It is disabled", *found.missing]:
        note(f"But for now: {each}")


@command()
@_event_options
@click.option("--delivery-id", help="By default, a new one.")
@click.option("--url", help="Post it here, such as to your proxy, and not to the daemon.")
def send(
    name: str,
    body: BinaryIO | None,
    headers: list[str],
    query: list[str],
    delivery_id: str | None,
    url: str | None,
) -> None:
    """Sign a delivery as the trigger's sender would, and post it."""
    request = testing.SendDelivery(
        name, _read(body), _headers(headers), dict(pairs("--query", query)), url, delivery_id
    )
    sent = call(testing.send_delivery, request)
    if json_when_piped():
        print_json(sent)
    else:
        print_facts(
            {"url": sent.url, "id": sent.delivery_id, "answer": f"{sent.status} {sent.reply}"}
        )
    if sent.status >= 300:
        note(f"Error: the delivery was refused; see `archon trigger status {name}`")
        sys.exit(1)


def _read(file: BinaryIO | None) -> bytes | None:
    body = file.read(MAX_BODY_BYTES + 1) if file else None
    if body and len(body) > MAX_BODY_BYTES:
        raise TooLarge(f"A body to try may have {MAX_BODY_BYTES // 2**20} MiB")
    return body


def _headers(given: list[str]) -> dict[str, str]:
    return {name.strip(): value.strip() for name, value in pairs("--header", given, ":")}
