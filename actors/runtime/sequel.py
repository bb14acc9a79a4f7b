"""Work that answers a group's changes inside that group's transaction, and so spares a commit."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple

from archond.journal import store
from archond.journal.database import Database
from archond.journal.transaction import Transaction
from archond.model.changes import Change


class Sequel(NamedTuple):
    picks: Callable[[list[Change]], Sequence[Change]]
    work: Callable[[Any, Transaction], Any]
    """Is given what was picked, if anything was."""
    committed: Callable[[Any], None]
    """Is given the work's result."""


class Applied(NamedTuple):
    results: list[Any]
    changes: list[Change]
    """For other processes."""
    unanswered: list[Change]
    """For this one. If the sequel fails, it is undone alone and has answered nothing."""
    committed: Callable[[], None] = lambda: None


def apply_with_sequel(
    database: Database, works: Sequence[store.Work[Any]], sequel: Sequel | None
) -> Applied:
    results, changes = store.apply_group(database, works)
    if sequel and (picked := sequel.picks(changes)):
        (result,), more = store.apply_group(database, [partial(sequel.work, picked)])
        if not isinstance(result, Exception):
            rest = [change for change in changes if change not in picked]
            return Applied(results, changes + more, rest + more, partial(sequel.committed, result))
    return Applied(results, changes, changes)
