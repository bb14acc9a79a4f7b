"""Where the engine meets its `Purse`: at an execution's start, at a child run, and at a turn."""

from contextvars import ContextVar

from archond.model.plan import Plan
from archond.model.run import Ending
from archond.model.spending import dollars, run_budget
from archond.workflow.engine.context import Execution, Visit
from archond.workflow.engine.purse import Purse
from archond.workflow.engine.resuming import is_taken_over

_parents_purse: ContextVar[Purse | None] = ContextVar("parents_purse", default=None)
"""A child run is executed within the task of its parent's node."""


async def open_purse(execution: Execution, workflow_usd: float | None) -> Purse | None:
    """With all that was spent before. A run without a budget of its own shares its parent's."""
    run, purse = execution.run, _parents_purse.get()
    if limit := run_budget(workflow_usd, run.controls.spend):
        fix = "raise budget.max_spend_usd" if limit == workflow_usd else "raise the binding's spend"
        purse = Purse(limit, fix, purse)
    if purse is None or not execution.steps:
        return purse
    for step in execution.steps.values():
        purse.note(run.id, step, is_live=is_taken_over(step, run))
    if limit:
        goes_on = any(is_taken_over(step, run) for step in execution.steps.values())
        for run_id, steps in (await execution.ledger.steps_below()).items():
            for step in steps:
                purse.note(run_id, step, is_live=goes_on)
    return purse


async def run_child(
    execution: Execution, key: str, child_id: str, plan: Plan
) -> tuple[str, Ending]:
    """As the ledger's, but under this run's budget."""
    token = _parents_purse.set(execution.purse)
    try:
        child_id, ending = await execution.ledger.run_child(key, child_id, plan)
    finally:
        _parents_purse.reset(token)
    if execution.purse:
        execution.purse.settle(child_id)
    return child_id, ending


async def take_allowance(visit: Visit, attempt: str, wanted_usd: float | None) -> float | None:
    """The most that a turn may spend, if there is a budget. `Visit.spend` gives back the rest."""
    execution, memo = visit.execution, visit.memo
    if execution.purse is None or memo.allowance_usd or attempt in execution.processes.started:
        return memo.allowance_usd  # A turn that was taken over has it already.

    def say_why() -> None:
        note = "It waits for turns that may use the rest of the budget"
        hint = "with `maxBudgetUsd` on each, they run side by side"
        visit.log("note", f"{note} ({hint})", key=f"{attempt} budget")

    usd = await execution.purse.allowance(wanted_usd, say_why)
    visit.pause_if_stopping()
    memo.allowance_usd = usd
    await visit.commit()
    return usd


def forfeit_allowance(visit: Visit, attempt: str) -> None:
    """For a turn that was cut off before it gave its cost. Else cutting turns off would be free."""
    if usd := visit.memo.allowance_usd:
        note = f"The turn reported no cost, so it counts as all that it was allowed, {dollars(usd)}"
        visit.log("note", note, key=f"{attempt} forfeit")
        visit.spend(usd)
