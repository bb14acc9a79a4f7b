"""The record of who did what. It lasts as long as the run or the receipt that it is about."""

from typing import Any

from archond.config.home import cli_identity
from archond.journal import users
from archond.journal.transaction import Transaction
from archond.model.action import Action, ActionKind
from archond.model.base import Record
from archond.model.changes import StepsChanged
from archond.model.receipt import Request
from archond.model.run import Run
from archond.model.user import Caller


class _Row(Record, frozen=True):
    action: Action


def note_on_run(tx: Transaction, caller: Caller, kind: ActionKind, run: Run, **more: Any) -> None:
    """`run` is as the caller found it, and `more` are fields of `Action`."""
    if (pause := run.open_pause) and pause.node_id:
        more |= {"node_id": pause.node_id, "occurrence": pause.id}
    _insert(tx, caller, run.id, kind=kind, **more)
    tx.announce(StepsChanged(run.id))


def note_replay(tx: Transaction, caller: Caller, old_id: str, new_id: str, comment: str) -> None:
    _insert(tx, caller, None, kind="replayed", receipt_id=new_id, replay_of=old_id, comment=comment)


def note_firing(tx: Transaction, caller: Caller, receipt_id: str) -> None:
    _insert(tx, caller, None, kind="fired", receipt_id=receipt_id)


def note_withdrawal(tx: Transaction, caller: Caller, request: Request) -> None:
    about = {"receipt_id": request.receipt_id, "request_id": request.id}
    _insert(tx, caller, None, kind="withdrawn", **about)


def of_run(tx: Transaction, run: Run) -> list[Action]:
    """Oldest first, beginning with the firing or replay that led to it."""
    rows = tx.all(_Row, "actions.of_run", run_id=run.id, receipt_id=run.receipt_id)
    return [row.action for row in rows if row.action.request_id in (None, run.id)]


def of_receipt(tx: Transaction, receipt_id: str) -> list[Action]:
    """The firing or replay that made it, its withdrawals, and the replays that repeated it."""
    return [row.action for row in tx.all(_Row, "actions.of_receipt", receipt_id=receipt_id)]


def _insert(tx: Transaction, caller: Caller, run_id: str | None, **fields: Any) -> None:
    if caller.user_id:
        user = users.get(tx, caller.user_id)
    else:
        user = users.find_or_add(tx, "cli", caller.cli_identity or cli_identity())
    action = Action(
        at=tx.now,
        user=user.display_name,
        user_id=user.id,
        via=caller.via,
        token=caller.token,
        **fields,
    )
    tx.run(
        "actions.insert",
        run_id=run_id,
        receipt_id=action.receipt_id,
        replay_of=action.replay_of,
        action=action,
    )
