"""Holds a run to its budget, over the turns that run side by side and those of its child runs.

An agent can be told only one thing, at the start of its turn: the most that it may spend. So a turn
takes its *allowance* out of the purse first. That is its `maxBudgetUsd`, or else all that is left.
While the purse lacks that much, it waits for the turns that are under way to give back their rest.
Equal shares would be quicker, but would cut off a dear turn while a cheap one leaves money unused.

The purse knows only what steps record, costs and allowances alike. A daemon that takes a run over
therefore gets the same purse from the journal.
"""

from collections.abc import Callable, Iterator

import trio

from archond.errors import Invalid
from archond.model.spending import is_money
from archond.model.step import Step

_StepKey = tuple[str, str]
"""A run's id, and a path in it."""


class Purse:
    def __init__(self, limit_usd: float, fix: str, outer: "Purse | None") -> None:
        """`outer` is that of a run further up, whose budget covers this one too."""
        self._limit_usd, self._fix, self._outer = limit_usd, fix, outer
        self._costs: dict[_StepKey, float] = {}
        self._allowances: dict[_StepKey, float] = {}
        self._changed = trio.Event()

    def note(self, run_id: str, step: Step, *, is_live: bool = True) -> None:
        """A step that is not live was left as running by an execution that is over."""
        key = run_id, step.path
        allowance = step.memo.allowance_usd if is_live and step.state == "running" else None
        for purse in self._outwards():
            if step.own_cost_usd is not None:
                purse._costs[key] = step.own_cost_usd
            if allowance:
                purse._allowances[key] = allowance
            elif purse._allowances.pop(key, None):
                self._wake()

    def settle(self, run_id: str) -> None:
        """Take back the allowances of a run whose execution is over."""
        for purse in self._outwards():
            purse._allowances = {k: usd for k, usd in purse._allowances.items() if k[0] != run_id}
        self._wake()

    async def allowance(self, wanted_usd: float | None, on_wait: Callable[[], None]) -> float:
        """What a turn may spend. Its step must record that before the next checkpoint."""
        while True:
            tightest = min(self._outwards(), key=Purse._unspent)
            if not is_money(unspent := tightest._unspent()):
                problem = f"the budget of ${tightest._limit_usd:g} is spent"
                raise Invalid(problem, hint=tightest._fix)
            usd = min(unspent, wanted_usd or unspent)
            if not any(is_money(usd - purse._free()) for purse in self._outwards()):
                return usd
            on_wait()
            await self._outermost()._changed.wait()

    def _unspent(self) -> float:
        return self._limit_usd - sum(self._costs.values())

    def _free(self) -> float:
        return self._unspent() - sum(self._allowances.values())

    def _outwards(self) -> Iterator["Purse"]:
        yield self
        if self._outer:
            yield from self._outer._outwards()

    def _outermost(self) -> "Purse":
        return self._outer._outermost() if self._outer else self

    def _wake(self) -> None:
        outermost = self._outermost()
        outermost._changed.set()
        outermost._changed = trio.Event()
