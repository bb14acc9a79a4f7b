"""Receipts and requests on a terminal."""

from archond.journal.receipt_views import ReceiptView, RequestView
from archond.model.signal import Rule
from cli.support.output import (
    ago,
    json_when_piped,
    print_facts,
    print_json,
    print_table,
    say,
    with_local_times,
)


def print_receipt(receipt: ReceiptView) -> None:
    if json_when_piped():
        print_json(receipt)
        return
    print_facts(
        {
            "receipt": receipt.id,
            "source": receipt.source_instance_id,
            "delivery": receipt.delivery_id,
            "received": f"{with_local_times(receipt.received_at)} ({ago(receipt.received_at)})",
            "repeat": "yes, so nothing new was asked for" if receipt.repeat else None,
            "replay of": receipt.replay_of,
            "outcome": receipt.outcome,
            "reason": receipt.reason,
        }
    )
    for action in receipt.actions:
        made = f" (as {action.receipt_id})" if action.replay_of == receipt.id else ""
        say(f"{with_local_times(action.at)}  {action}{made}")
    for each in receipt.bindings:
        print()
        print_facts(
            {
                "binding": f"{each.binding_id} on {each.host_id}",
                "request": each.request_id,
                "status": each.request_status or each.status,
                "why": with_local_times(each.explanation),
            }
        )
        print_rules(each.rules)


def print_request(request: RequestView) -> None:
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
            "why": with_local_times(request.explanation),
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
