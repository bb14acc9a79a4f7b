"""A page of triggers with their recent runs, at a cost that does not grow with their number."""

from typing import Annotated, Literal

from msgspec import Meta

from archond.journal import activity
from archond.journal.activity import RunSpan
from archond.model.base import View
from archond.model.health import BY_DESIGN, Status
from archond.operations.base import Context, Limit, SearchText, operation
from archond.operations.triggers.status import AskStatus, TriggerList, status_of
from archond.triggers.file import read_triggers
from archond.triggers.interface import Trigger

Group = Literal["troubled", "working", "disabled"]
"""In the order in which they are listed. A troubled trigger needs a person."""


class AskBoard(View, frozen=True):
    search: SearchText | None = None
    """Part of a name."""
    only: Group | None = None
    start: Annotated[int, Meta(ge=0)] = 0
    limit: Limit = 24
    runs: Annotated[int, Meta(ge=0, le=100)] = 0
    """How many of each one's runs to give."""
    statuses: dict[str, Status] | None = None
    """Of all that are not `active`, as a daemon last judged them. They only choose the page."""


class Board(View, frozen=True):
    page: TriggerList
    runs: dict[str, list[RunSpan]]
    """By trigger, newest first."""
    counts: dict[Group, int]
    """Of those that fit the search."""
    more: bool


@operation("trigger.board", "read")
async def trigger_board(context: Context, request: AskBoard) -> Board:
    """Some of this host's triggers, first those that need a person."""
    runtime, word = context.runtime, (request.search or "").strip().lower()
    config = await runtime.offload(lambda: read_triggers(runtime.home))
    fitting = [each for name, each in config.triggers.items() if word in name]
    if (statuses := request.statuses) is None:
        judged = await status_of(runtime, config, fitting, AskStatus(recent=0))
        statuses = {each.name: each.status for each in judged.triggers}
    troubled = {name for name, status in statuses.items() if status not in BY_DESIGN}
    groups: dict[Group, list[Trigger]] = {
        "troubled": [each for each in fitting if each.enabled and each.name in troubled],
        "working": [each for each in fitting if each.enabled and each.name not in troubled],
        "disabled": [each for each in fitting if not each.enabled],
    }
    listed = [each for group in groups if request.only in (None, group) for each in groups[group]]
    end = request.start + request.limit
    page = await status_of(runtime, config, listed[request.start : end], AskStatus(recent=0))
    shown = page.triggers if request.runs else []
    runs = await runtime.read(
        lambda tx: {each.name: activity.recent(tx, each.source, request.runs) for each in shown}
    )
    return Board(page, runs, {group: len(groups[group]) for group in groups}, end < len(listed))
