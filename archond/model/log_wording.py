"""A row of a run's log, in words for a person."""

from archond.model.log_row import Row
from archond.text import gist, printable

_EVENTS = {
    "start": "started",
    "resume": "resumed",
    "pause": "paused",
    "complete": "completed",
    "cancel": "cancelled",
    "error": "failed",
}


def words_of(row: Row, *, briefly: bool = False) -> str:
    """What happened, or what was said.

    `briefly` drops what repeats earlier rows: the middle of a failure's text, and that of the
    question with which a whole run pauses.
    """
    said = (row.error or row.content or "").replace("\r\n", "\n").removesuffix("\n")
    if not row.is_event:
        return said
    took = "" if row.duration_ms is None else f" in {row.duration_ms / 1000:.2f} s"
    cost = f", ${row.cost_usd:.4f}" if row.cost_usd else ""
    event = row.type.partition("_")[2]
    said = gist(said) if briefly and (event == "error" or row.type == "workflow_pause") else said
    detail = f": {said}" if said and row.type not in ("node_start", "node_complete") else ""
    return f"{_EVENTS.get(event, event)}{took}{cost}{detail}"


def render(row: Row) -> str:
    """A row as lines for a person, with nothing in them that a terminal would obey."""
    said = words_of(row)
    if row.type in ("stdout", "stderr"):
        said = "| " + said.replace("\n", "\n| ")
    head = f"{row.ts[11:19]} {row.step or row.workflow_name or 'run'} "
    return printable("\n".join(head + line for line in said.split("\n")))
