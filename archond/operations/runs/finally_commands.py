"""Finding the `finally` commands that this process may run, and having them run with no daemon."""

from collections.abc import Container
from functools import partial
from itertools import islice

from archond.config.home import Home
from archond.journal import finally_commands
from archond.journal.transaction import Transaction
from archond.model.finally_command import FinallyCommand
from archond.operations.base import Runtime
from archond.system.owners import is_dead

AT_ONCE = 32
"""The most that one process runs at a time."""


async def claim_startable(
    runtime: Runtime, host: str | None, running: Container[str], room: int
) -> list[FinallyCommand]:
    """`running` has the execution names of those that this process is at work on."""

    def is_unattended(command: FinallyCommand) -> bool:
        if command.owner == runtime.owner:  # The answer to its claim may have been lost.
            return command.execution_name not in running
        return _has_no_owner(runtime.home, command)

    def find(tx: Transaction) -> list[FinallyCommand]:
        found = finally_commands.startable(tx, runtime.home.id, host, is_unattended)
        return list(islice(found, max(0, room)))

    def claim(tx: Transaction) -> list[FinallyCommand]:
        for command in (found := find(tx)):
            finally_commands.claim(tx, command, runtime.owner)
        return found

    return await runtime.commit(claim) if await runtime.read(find) else []


def is_any_startable(tx: Transaction, home: Home, host: str | None) -> bool:
    return any(finally_commands.startable(tx, home.id, host, partial(_has_no_owner, home)))


def _has_no_owner(home: Home, command: FinallyCommand) -> bool:
    return command.owner is None or is_dead(home, command.owner)
