"""A run's log for a person: a part at a time, of one step or all, or only the lines with a word."""

from collections import deque
from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from itertools import chain, takewhile
from pathlib import Path
from typing import BinaryIO

from msgspec.structs import replace

from archond.keeper.log_file import end_offset, rows_from
from archond.model.base import View
from archond.model.log_row import Row
from archond.model.log_wording import render, words_of
from archond.model.run import Run, RunStatus
from archond.operations.base import Context, SearchText, operation
from archond.operations.runs.files import Offset, run_of_this_home
from archond.operations.runs.printing import is_within
from archond.text import printable
from archond.workflow.engine import screen
from archond.workflow.engine.transcript import cancellation_row

PART_SIZE = 128 * 1024
"""In characters. Each row counts as some more, as a browser has more work with many short ones."""
_ROW_SIZE = 100
LINES_FOUND_AT_ONCE = 500
_AROUND_A_MATCH = 300


class ReadExcerpt(View, frozen=True):
    """With neither offset it is the end of the log, or a search from its start."""

    id: str
    step: str | None = None
    find: SearchText | None = None
    before: Offset | None = None
    """The `start` of an earlier answer."""
    after: Offset | None = None
    """0, a row's offset, or the `next` of an earlier answer."""


class Excerpt(View, frozen=True):
    status: RunStatus
    """As in `Log`."""
    rows: list[Row] = []
    """As `screen.on_screen` gives them."""
    start: int = 0
    """0 if nothing comes before it."""
    next: int = 0
    more: bool = False
    ends_unfinished: bool = False
    """If so, what is read from `next` takes the place of the last row."""


@operation("run.read_excerpt", "read")
async def read_excerpt(context: Context, request: ReadExcerpt) -> Excerpt:
    """Part of a run's log, with its progress lines as they were last drawn."""
    run = await run_of_this_home(context, request.id)
    return await context.runtime.offload(partial(_read, run, request))


def _read(run: Run, asked: ReadExcerpt) -> Excerpt:
    with suppress(FileNotFoundError), Path(run.transcript_path).open("rb") as file:
        reader = _Reader(file, run.status, asked.step)
        if asked.find:
            return reader.search(asked.find.casefold(), asked.after or 0)
        if asked.after is not None:
            part = reader.forward(asked.after)
        elif asked.before is not None:
            return reader.backward(asked.before)
        else:
            part = reader.backward(end_offset(file))
        return part if asked.step else _with_cancellation(run, part)
    return Excerpt(run.status, next=asked.after or 0)


def _with_cancellation(run: Run, part: Excerpt) -> Excerpt:
    """That row is not in the file, so each reading of the log's end gives it anew."""
    if run.status != "cancelled" or part.more or part.ends_unfinished:
        return part
    row = cancellation_row(run.transcript_path, run.last_activity_at, run.error)
    return replace(part, rows=[*part.rows, row], ends_unfinished=True) if row else part


def plain_text(run: Run, step: str | None) -> Iterator[bytes]:
    """All of it, as `archon workflow logs` shows it."""
    yield printable(f"{run.plan.workflow_name}, run {run.id}, {run.started_at}\n").encode()
    part = Excerpt(run.status, more=True)
    while part.more:
        part = _read(run, ReadExcerpt(run.id, step, after=part.next))
        yield "".join(f"{render(row)}\n" for row in part.rows).encode()


class _Reader:
    def __init__(self, file: BinaryIO, status: RunStatus, step: str | None) -> None:
        self._file, self._status, self._step = file, status, step

    def forward(self, start: int) -> Excerpt:
        rows: list[Row] = []
        size, reached = 0, start
        for row, after in rows_from(self._file, start):
            if size >= PART_SIZE and not screen.is_unfinished(rows[-1]):
                return Excerpt(self._status, [*screen.on_screen(rows)], start, reached, more=True)
            reached = after
            if self._is_wanted(row):
                rows.append(row)
                size += _size(row)
        return self._up_to_now(rows, start, reached)

    def backward(self, end: int) -> Excerpt:
        """Rows can only be read forwards, so it starts ever further back until it has enough."""
        reach = PART_SIZE
        while True:
            reach *= 4
            lines: deque[list[Row]] = deque()  # The rows of one line stay together.
            size, start = 0, 0
            for row, _ in rows_from(self._file, max(0, end - reach)):
                if (row.offset or 0) >= end:
                    break
                if not self._is_wanted(row):
                    continue
                if not (lines and screen.is_unfinished(lines[-1][-1])):
                    while lines and size - (oldest := sum(map(_size, lines[0]))) >= PART_SIZE:
                        size -= oldest
                        lines.popleft()
                        start = lines[0][0].offset or 0
                    lines.append([])
                lines[-1].append(row)
                size += _size(row)
            if start or reach >= end:
                return self._up_to_now([*chain(*lines)], start, end)

    def search(self, word: str, start: int) -> Excerpt:
        found: list[Row] = []
        lines, part = 0, Excerpt(self._status, next=start, more=True)
        while part.more and lines < LINES_FOUND_AT_ONCE:
            part = self.forward(part.next)
            matches = [_lines_with(word, row) for row in part.rows]
            found += filter(None, matches)
            lines += sum((each.content or "").count("\n") + 1 for each in matches if each)
        is_unfinished = part.ends_unfinished and matches[-1] is not None
        return replace(part, rows=found, start=0, ends_unfinished=is_unfinished)

    def _up_to_now(self, rows: list[Row], start: int, end: int) -> Excerpt:
        """A last line that is still being drawn is read again next time, from its latest state."""
        excerpt = Excerpt(self._status, [*screen.on_screen(rows)], start, end)
        if not (rows and screen.is_unfinished(last := rows[-1])):
            return excerpt

        def goes_on(row: Row) -> bool:
            return (row.step, row.type) == (last.step, last.type) and screen.is_unfinished(row)

        newest_first = [*takewhile(goes_on, reversed(rows))]
        # The newest that redraws may do so at its end, after text that began in the row before.
        redrawn = [row for row in newest_first if screen.is_redrawing(row)]
        again = redrawn[1] if redrawn[1:] else newest_first[-1]
        return replace(excerpt, next=again.offset or 0, ends_unfinished=True)

    def _is_wanted(self, row: Row) -> bool:
        """A note of no step, such as that rows were lost, is about each of them."""
        if self._step is None:
            return True
        return is_within(row.step, self._step) if row.step else not row.is_event


def _size(row: Row) -> int:
    return 0 if screen.is_redrawing(row) else _ROW_SIZE + len(row.error or row.content or "")


def _lines_with(word: str, row: Row) -> Row | None:
    """A failure's text repeats the end of the output, so of an event only the ends are searched."""
    text = screen.COLOUR.sub("", words_of(row, briefly=True))
    if word not in text.casefold():
        return None
    if row.is_event and "\n" not in text:
        return row
    said = (row.content or "") if row.is_event else text  # A question, without the word "paused".
    lines = ((line, line.casefold().find(word)) for line in said.split("\n"))
    return replace(row, content="\n".join(_around(line, at) for line, at in lines if at >= 0))


def _around(line: str, at: int) -> str:
    start, end = max(0, at - _AROUND_A_MATCH), at + 2 * _AROUND_A_MATCH
    return "…" * bool(start) + line[start:end] + "…" * (end < len(line))
