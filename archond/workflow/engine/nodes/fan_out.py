"""`fan_out`: one block or child run for each item of a list."""

from collections.abc import Awaitable, Callable
from functools import partial

import msgspec
from msgspec import Raw

from archond.errors import ArchonError, Invalid
from archond.model.base import Record
from archond.workflow.engine.context import Value, Visit
from archond.workflow.engine.endings import Paused
from archond.workflow.engine.outputs import Output
from archond.workflow.engine.resolution import as_prose, evaluate
from archond.workflow.engine.scheduler import describe, together
from archond.workflow.language.schema import FanOut
from archond.workflow.language.structured import find_json

MAX_ITEMS = 10_000


class Miscarried(Record, frozen=True):
    """Stands in the output for an item that gave no result."""

    archon_failed: bool
    error: str
    status: str


Slot = Output | Miscarried


async def items_of(visit: Visit, spread: FanOut) -> list[Value]:
    """Work is known by its item's index, so a node that goes on keeps the list it began with."""
    kept = msgspec.convert(visit.memo.get("items"), Output | None)
    text = kept.read() if kept else evaluate(visit, spread.items).text
    try:
        items = msgspec.json.decode(find_json(text) or "", type=list[Raw])
    except msgspec.DecodeError as error:
        raise Invalid(f"fan_out.items is not a JSON array: {text[:100]!r}") from error
    if len(items) > MAX_ITEMS:
        raise Invalid(f"fan_out has {len(items)} items", hint=f"keep to {MAX_ITEMS}")
    visit.memo["items"] = msgspec.to_builtins(kept or await visit.keep(text))
    return [Value.of_json(item) for item in items]


async def fan_out(
    visit: Visit,
    spread: FanOut,
    items: list[Value],
    run_item: Callable[[int, Value], Awaitable[Slot]],
) -> Output:
    """The items' results as a JSON array, in their order."""
    results: dict[int, Raw] = {}
    # Only a pause leaves these in the memo: resuming a failed run does try them again.
    failed = msgspec.convert(visit.memo.pop("failed", {}), dict[int, Miscarried], str_keys=True)

    async def settle(index: int) -> None:
        visit.pause_if_stopping()
        try:
            slot = await run_item(index, items[index])
            if isinstance(slot, Miscarried):
                failed[index] = slot
            else:
                results[index] = _as_json(slot)
        except (ArchonError, OSError, UnicodeError) as error:
            failed[index] = Miscarried(True, describe(error), "failed")

    limit = len(items) if spread.max_parallel == "all" else spread.max_parallel
    try:
        await together([partial(settle, at) for at in range(len(items)) if at not in failed], limit)
    except Paused:
        visit.memo["failed"] = msgspec.to_builtins(failed, str_keys=True)
        raise
    if failed and spread.join == "all_success":
        first = f"item {min(failed)}: {failed[min(failed)].error}"
        raise Invalid(f"{len(failed)} of {len(items)} items failed; {first}")
    slots = [failed.get(index) or results[index] for index in range(len(items))]
    return await visit.keep(msgspec.json.encode(slots).decode(), fields=[])


def _as_json(output: Output) -> Raw:
    text = as_prose(Value(output.read()), "the result")
    return Value(text, is_json=output.fields is not None).as_json()
