"""Reading a run's log, which the keeper writes."""

from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from archond.clock import Timestamp
from archond.keeper.log_file import last_rows, rows_from
from archond.model.log_row import Row

PRINTED = ("stdout", "stderr", "assistant")
"""The types of row that hold what a step printed."""

_PAGE_BYTES = 2**20
_END_BYTES = 128 * 1024


class Page(NamedTuple):
    rows: list[Row]
    next: int
    """The offset to go on from. It stays as it was when there is nothing more, or no file yet."""
    more: bool = False


def read_rows(path: str, offset: int | None = 0) -> Page:
    """About a megabyte of whole rows from `offset`, or with None the last few."""
    rows: list[Row] = []
    reached, size = offset or 0, 0
    with suppress(FileNotFoundError), Path(path).open("rb") as file:
        found = rows_from(file, offset) if offset is not None else last_rows(file, _END_BYTES)
        for row, after in found:
            if size >= _PAGE_BYTES:
                return Page(rows, reached, more=True)
            rows.append(row)
            reached, size = after, size + after - (row.offset or 0)
    return Page(rows, reached)


def last_printed(path: str, length: int) -> str:
    """The end of what a run's steps printed, in all its executions."""
    text, page = "", Page([], 0, more=True)
    while page.more:
        page = read_rows(path, page.next)
        said = (row.content or "" for row in page.rows if row.type in PRINTED)
        text = "".join([text, *said])[-2 * length :]
    return text.strip()[-length:].replace("\0", "")


def cancellation_row(path: str, at: Timestamp, reason: str | None) -> Row | None:
    """The last row for a run that was cancelled while paused, when nothing was writing its log."""
    events = [row for row in read_rows(path, None).rows if row.type.startswith("workflow_")]
    if not events or events[-1].type != "workflow_pause":
        return None
    run_id, name = events[-1].workflow_id, events[-1].workflow_name
    return Row("workflow_cancel", run_id, at, workflow_name=name, error=reason)
