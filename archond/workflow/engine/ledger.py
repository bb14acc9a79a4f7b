"""What the engine is given by the run's owner, and what it may ask of it."""

from collections.abc import Mapping, Sequence
from typing import Protocol

import trio
from msgspec import Struct

from archond.config.home import Home
from archond.keeper.processes import Processes
from archond.model.plan import Plan, Snapshot
from archond.model.run import Ending, Run
from archond.model.step import Step


class Ledger(Protocol):
    """One run's way to the journal."""

    def note(self, step: Step) -> None:
        """Record `step` with the next commit, which is at the latest the run's ending."""

    def tell(self, path: str, text: str) -> None:
        """Show a step's note, which is masked, to whoever watches the run. The log has it too."""

    async def commit(self) -> None:
        """Return once all that was noted is durable, however long the journal is away."""

    async def run_child(self, key: str, child_id: str, plan: Plan) -> tuple[str, Ending]:
        """Drive the child run known by `key` to its next ending, and give its id with that.

        A child that exists is continued under its own id and plan. One that has completed, was
        cancelled, or is paused and not ready, gives its ending at once.
        """

    async def steps_below(self) -> Mapping[str, Sequence[Step]]:
        """The recorded steps of the run's children and of theirs, by run."""


class ClaimedRun(Struct, frozen=True):
    home: Home
    run: Run
    snapshot: Snapshot
    steps: Mapping[str, Step]
    """What earlier executions recorded, by path."""
    ledger: Ledger
    processes: Processes
    """Not yet open. The owner releases them once it has committed the ending."""
    stopping: trio.Event
    """Once set, no new step starts, and the run pauses with the kind `shutdown`."""
    finally_variables: Mapping[str, str] | None = None
    """Set if the run has ended, and what is executed is its binding's `finally`, with these."""
