"""What a binding's agents may cost, and the rule for when its next run may start.

A run's cost is known only afterwards. So each run that is under way counts with all that it may
still spend, and another starts only while that and what was spent stay below the binding's `spend`.
"""

import math
import re
from collections.abc import Sequence
from functools import lru_cache
from typing import Literal

from archond import clock
from archond.clock import Timestamp
from archond.model.base import Record, View
from archond.model.rate import parse_period

DEFAULT_EVENT_RATE = "30/1d"
NO_EVENT_RATE = "none"
SHOWN_PERIOD = "1d"
"""For what a binding without `spend` has spent."""

Limit = Literal["spend", "event_rate"]
"""A binding's own, or the home's on the agent runs that events start."""

FIXES: dict[Limit, str] = {
    "spend": "raise its `spend`, or withdraw what should not run",
    "event_rate": "raise agents.eventRate in config.yaml, or withdraw what should not run",
}

_SPEND = re.compile(r"\s*\$?([0-9]{1,9}(?:\.[0-9]{1,6})?)\s*/\s*(\S.*?)\s*")


class Spend(Record, frozen=True):
    usd: float
    period: str
    seconds: float


class Spent(View, frozen=True):
    """What a binding's agents have reported within the last `period`."""

    usd: float
    period: str
    limit_usd: float | None = None

    def __str__(self) -> str:
        limit = "" if self.limit_usd is None else f" of {dollars(self.limit_usd)}"
        return f"{dollars(self.usd)}{limit} in the last {self.period}"


class Hold(Record, frozen=True):
    """Why a binding's next agent run can't start."""

    limit: Limit
    setting: str
    """That limit as it is written, such as `5/1d`."""
    until: Timestamp | None
    """When time alone ends the wait."""
    run_id: str | None = None
    """Set if money is left, but this run may yet spend it."""

    @property
    def is_reached(self) -> bool:
        return self.run_id is None

    def __str__(self) -> str:
        if self.run_id:
            return f"the run {self.run_id} may still use what is left of its spend, {self.setting}"
        reached = (
            f"its job has reached its spend of {self.setting}"
            if self.limit == "spend"
            else f"events have started all the agent runs of agents.eventRate, {self.setting}"
        )
        return f"{reached}; the next may start at {self.until}" if self.until else reached


@lru_cache(maxsize=256)
def parse_spend(text: str) -> Spend:
    """`$5/d` means `5/1d`. Raises ValueError, naming the fix."""
    found = _SPEND.fullmatch(text)
    if not found or float(found[1]) == 0:
        raise ValueError(
            f'spend = {text!r} must be US dollars above 0 and a duration, such as "2.50/1d"'
        )
    return Spend(float(found[1]), *parse_period("spend", found[2]))


def dollars(usd: float) -> str:
    return f"${usd:.2f}" if usd >= 0.01 or not usd else f"${usd:.4f}"


def run_budget(workflow_usd: float | None, spend: str | None) -> float | None:
    """The most that one run may cost: its workflow's budget, and no more than all of `spend`."""
    whole = parse_spend(spend).usd if spend else None
    return min(filter(None, (workflow_usd, whole)), default=None)


def room_under(
    text: str,
    costs: Sequence[tuple[Timestamp, float]],
    promised: Sequence[tuple[str, float]],
    each_usd: float,
) -> int | Hold:
    """How many runs with a budget of `each_usd` may start, or why none may.

    `costs` are those within the period, oldest first. `promised` has the runs that are under way,
    with what each may still spend.
    """
    spend = parse_spend(text)
    unspent = spend.usd - sum(usd for _, usd in costs)
    free = unspent - sum(usd for _, usd in promised)
    if is_money(free):
        return math.ceil(free / each_usd)
    # With nothing unspent, the wait is for time, whatever becomes of the runs that are under way.
    run_id = max(promised, key=lambda each: each[1])[0] if is_money(unspent) else None
    left = free if run_id else unspent
    for spent_at, usd in costs:
        if is_money(left := left + usd):
            return Hold("spend", text, clock.after(spent_at, spend.seconds), run_id)
    return Hold("spend", text, None, run_id)


def is_money(usd: float) -> bool:
    """Ten turns of $0.10 leave a speck of a dollar, which buys nothing."""
    return usd >= 1e-6
