"""`fan_out`: one block or child run for each item of a list."""

from collections.abc import Awaitable, Callable
from functools import partial

import msgspec
from msgspec import Raw

from archond.errors import ArchonError, Invalid
from archond.model.base import Record
from archond.workflow.context import Value, Visit
from archond.workflow.outputs import Output
from archond.workflow.resolution import as_prose, evaluate
from archond.workflow.scheduler import describe, together
from archond.workflow.schema import FanOut
from archond.workflow.structured import find_json

MAX_ITEMS = 10_000


class Miscarried(Record, frozen=True):
    """Stands in the output for an item that gave no result."""

    archon_failed: bool
    error: str
    status: str


Slot = Output | Miscarried


def items_of(visit: Visit, spread: FanOut) -> list[Value]:
    text = evaluate(visit, spread.items).text
    try:
        items = msgspec.json.decode(find_json(text) or "", type=list[Raw])
    except msgspec.DecodeError as error:
        raise Invalid(f"fan_out.items is not a JSON array: {text[:100]!r}") from error
    if len(items) > MAX_ITEMS:
        raise Invalid(f"fan_out has {len(items)} items", hint=f"keep to {MAX_ITEMS}")
    return [Value.of_json(item) for item in items]


async def fan_out(
    visit: Visit,
    spread: FanOut,
    items: list[Value],
    run_item: Callable[[int, Value], Awaitable[Slot]],
) -> Output:
    """The items' results as a JSON array, in their order."""
    slots: list[Raw | Miscarried] = [Raw(b"null")] * len(items)

    async def settle(index: int) -> None:
        visit.pause_if_stopping()
        try:
            slot = await run_item(index, items[index])
            slots[index] = _as_json(slot) if isinstance(slot, Output) else slot
        except (ArchonError, OSError, UnicodeError) as error:
            slots[index] = Miscarried(True, describe(error), "failed")

    limit = len(items) if spread.max_parallel == "all" else spread.max_parallel
    await together([partial(settle, index) for index in range(len(items))], limit)
    bad = [(index, slot) for index, slot in enumerate(slots) if isinstance(slot, Miscarried)]
    if bad and spread.join == "all_success":
        index, first = bad[0]
        raise Invalid(f"{len(bad)} of {len(items)} items failed; item {index}: {first.error}")
    return await visit.keep(msgspec.json.encode(slots).decode(), fields=[])


def _as_json(output: Output) -> Raw:
    text = as_prose(Value(output.read()), "the result")
    return Value(text, is_json=output.fields is not None).as_json()
