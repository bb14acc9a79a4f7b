"""Reading a run's log, which the keeper writes."""

from contextlib import suppress
from pathlib import Path

import msgspec

from archond.model.log_row import Row
from archond.text import printable

_READ_BYTES = 2**20


def read_rows(path: str, offset: int = 0) -> tuple[list[Row], int]:
    """About a megabyte of whole rows from `offset`, and the offset to go on from.

    The offset stays as it is when there is nothing more for now, or no file yet.
    """
    try:
        with Path(path).open("rb") as file:
            file.seek(offset)
            lines = [line for line in file.readlines(_READ_BYTES) if line.endswith(b"\n")]
    except FileNotFoundError:
        return [], offset
    rows = []
    for line in lines:
        with suppress(msgspec.DecodeError, UnicodeError):  # A row torn by a crash or a full disk.
            rows.append(msgspec.json.decode(line, type=Row))
    return rows, offset + sum(map(len, lines))


def render(row: Row) -> str:
    """A row as lines for a person, with nothing in them that a terminal would obey."""
    said = (row.error or row.content or "").replace("\r\n", "\n").removesuffix("\n")
    if row.is_event:
        took = "" if row.duration_ms is None else f" in {row.duration_ms / 1000:.2f} s"
        cost = f", ${row.cost_usd:.4f}" if row.cost_usd else ""
        event = row.type.partition("_")[2]
        detail = f": {said}" if said and row.type not in ("node_start", "node_complete") else ""
        said = f"{_EVENTS.get(event, event)}{took}{cost}{detail}"
    elif row.type in ("stdout", "stderr"):
        said = "| " + said.replace("\n", "\n| ")
    head = f"{row.ts[11:19]} {row.step or row.workflow_name or 'run'} "
    return printable("\n".join(head + line for line in said.split("\n")))


_EVENTS = {
    "start": "started",
    "resume": "resumed",
    "pause": "paused",
    "complete": "completed",
    "cancel": "cancelled",
    "error": "failed",
}
