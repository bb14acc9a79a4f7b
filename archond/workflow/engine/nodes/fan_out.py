"""`fan_out`: one block or child run for each item of a list."""

from collections.abc import Awaitable, Callable
from functools import partial

import msgspec
from msgspec import Raw

from archond.errors import ArchonError, Invalid
from archond.model.step import FailedItem, FanOutProgress, Output
from archond.workflow.engine.context import Value, Visit
from archond.workflow.engine.endings import Paused
from archond.workflow.engine.outputs import read_whole
from archond.workflow.engine.resolution import as_prose, evaluate
from archond.workflow.engine.scheduler import describe, together
from archond.workflow.language.schema import FanOut
from archond.workflow.language.structured import find_json

MAX_ITEMS = 10_000


ItemResult = Output | FailedItem


async def items_of(visit: Visit, spread: FanOut, progress: FanOutProgress) -> list[Value]:
    """The list that the node began with, or else the one that `items` gives now."""
    kept = progress.items
    text = read_whole(kept) if kept else evaluate(visit, spread.items).text
    try:
        items = msgspec.json.decode(find_json(text) or "", type=list[Raw])
    except msgspec.DecodeError as error:
        raise Invalid(f"fan_out.items is not a JSON array: {text[:100]!r}") from error
    if len(items) > MAX_ITEMS:
        raise Invalid(f"fan_out has {len(items)} items", hint=f"keep to {MAX_ITEMS}")
    progress.items = kept or await visit.keep(text)
    return [Value.of_json(item) for item in items]


async def fan_out(
    visit: Visit,
    spread: FanOut,
    progress: FanOutProgress,
    items: list[Value],
    run_item: Callable[[int, Value], Awaitable[ItemResult]],
) -> Output:
    """The items' results as a JSON array, in their order."""
    results: dict[int, Raw] = {}
    # Only a pause leaves these in the memo: resuming a failed run does try them again.
    failed, progress.failed = dict(progress.failed), {}

    async def run(index: int) -> None:
        visit.pause_if_stopping()
        try:
            result = await run_item(index, items[index])
            if isinstance(result, FailedItem):
                failed[index] = result
            else:
                results[index] = _as_json(result)
        except (ArchonError, OSError, UnicodeError) as error:
            failed[index] = FailedItem(
                True, visit.execution.masker.mask_text(describe(error)), "failed"
            )

    limit = len(items) if spread.max_parallel == "all" else spread.max_parallel
    try:
        await together([partial(run, at) for at in range(len(items)) if at not in failed], limit)
    except Paused:
        progress.failed = failed
        raise
    if failed and spread.join == "all_success":
        first = f"item {min(failed)}: {failed[min(failed)].error}"
        raise Invalid(f"{len(failed)} of {len(items)} items failed; {first}")
    in_order = [failed.get(index) or results[index] for index in range(len(items))]
    return await visit.keep(msgspec.json.encode(in_order).decode(), fields=[])


def _as_json(output: Output) -> Raw:
    text = as_prose(Value(read_whole(output)), "the result")
    return Value(text, is_json=output.fields is not None).as_json()
