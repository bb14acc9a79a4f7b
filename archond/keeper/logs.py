"""Writing a run's log: a row for each thing that happened, and the lines that its steps printed.

Of each step, the log keeps the start and the end. What a step prints waits for a moment, and is
then masked, cut at its last whole line and written. That goes on past the limit, so a reader who
follows the log sees every line. Once enough has piled up, the rows between the start and the end
make way for one that says how much they held. A step that prints more than a whole end within one
moment loses the surplus at once, so a flood is neither masked nor written.
"""

import codecs
import math
import os
import time
from collections import deque
from collections.abc import Iterator
from functools import partial
from itertools import groupby
from pathlib import Path

from msgspec.structs import replace

from archond import clock
from archond.keeper.log_file import LogFile
from archond.keeper.loop import EventLoop
from archond.model.log_row import Row
from archond.model.masking.masker import NO_SECRETS, MaskedStream, Masker

KEPT_BYTES = 2**20
"""How much of the start of one step's printing is kept, and how much of its end."""
KEPT_ROWS = 100_000
"""The same in rows, which only a step that trickles single bytes for hours comes to first."""
MAX_RUN_BYTES = 64 * 2**20
KEPT_BYTES_IN_FULL_LOG = 8 * 1024
"""For a step that begins when the log is larger than `MAX_RUN_BYTES`."""

WAIT_SECONDS = 0.1
LINE_WAIT_SECONDS = 0.5
"""How long a prompt or a progress bar waits for the rest of its line."""
FLOOD_SECONDS = 0.5
"""How often the end of a flood is written, since all of it is soon taken out again."""
_ROW_BYTES = 64 * 1024


class RunLog:
    """A full disk costs rows, never the run. Once there is room again, a row says how many."""

    def __init__(self, loop: EventLoop, path: bytes, run_id: str) -> None:
        self.problem: str | None = None
        self.masker = NO_SECRETS
        self._loop, self._run_id = loop, run_id
        self._file = LogFile(Path(os.fsdecode(path)))
        last = self._file.found_last
        self.found_last = last if last and last.is_event else None
        """The event with which the file ended when it was opened."""
        self._steps: dict[str | None, _StepLog] = {}
        self._rows_lost = 0
        self._is_due = False

    def add(self, row: Row) -> None:
        mask = self.masker.mask_text
        if row.is_event:
            self._end(row.step)
            self._write(replace(row, content=mask(row.content), error=mask(row.error)))
        else:
            self.say(row.type, row.step, row.content or "")

    def say(self, kind: str, step: str | None, text: str) -> None:
        """Add a whole message."""
        log = self._step(step)
        self._flush(log)
        self._keep(log, kind, self.masker.mask_text(text).encode(errors="replace"))
        self._trim(log, has_ended=False)

    def printed(self, stream: str, step: str | None, chunk: bytes) -> None:
        """An empty chunk is the end of the stream."""
        log = self._step(step)
        if chunk:
            log.hear(stream, chunk, self.masker)
            if log.head_room > 0 and log.waiting_bytes >= _ROW_BYTES:
                self._flush(log)
            self._flush_soon()
        elif stream in log.streams:
            self._flush(log)
            self._keep(log, stream, log.streams.pop(stream).finish())

    def close(self) -> None:
        self._loop.call_at(math.inf, self._flush_all)
        for step in list(self._steps):
            self._end(step)
        self._file.close()

    def _step(self, step: str | None) -> "_StepLog":
        if step not in self._steps:
            is_full = self._file.size > MAX_RUN_BYTES
            self._steps[step] = _StepLog(step, KEPT_BYTES_IN_FULL_LOG if is_full else KEPT_BYTES)
        return self._steps[step]

    def _end(self, step: str | None) -> None:
        if log := self._steps.get(step):
            for stream in list(log.streams):
                self.printed(stream, step, b"")
            self._trim(self._steps.pop(step), has_ended=True)

    def _flush_soon(self) -> None:
        if not self._is_due:
            self._is_due = True
            self._loop.call_at(time.monotonic() + WAIT_SECONDS, self._flush_all)

    def _flush_all(self) -> None:
        self._is_due = False
        for log in self._steps.values():
            if log.left_out and time.monotonic() < log.flushed_at + FLOOD_SECONDS:
                self._flush_soon()
                continue
            self._flush(log)
            for name, stream in log.streams.items():
                self._keep(log, name, stream.overdue())
                if stream.since is not None:
                    self._flush_soon()
            self._trim(log, has_ended=False)

    def _flush(self, log: "_StepLog") -> None:
        waiting, log.waiting, log.waiting_bytes = log.waiting, deque(), 0
        log.flushed_at = time.monotonic()
        for name, chunks in groupby(waiting, key=lambda each: each[0]):
            stream = log.streams[name]
            lines = stream.lines(b"".join(chunk for _, chunk in chunks))
            log.left_out += stream.take_left_out()
            self._keep(log, name, lines)

    def _keep(self, log: "_StepLog", kind: str, data: bytes) -> None:
        if log.left_out:
            log.begin_tail(self._file.next_offset)
            log.before_gap = log.tail_bytes
            self._write(_gap(self._row("note", log.step, ""), log.left_out))
            log.left_out = 0
        for piece in _rows_of(data):
            text = piece.decode(errors="replace")
            log.count(_size(text), self._file.next_offset)
            self._write(self._row(kind, log.step, text))

    def _trim(self, log: "_StepLog", *, has_ended: bool) -> None:
        """It copies the file, so it waits until that gains a fair share of it."""
        if log.tail_offset is None:
            return
        least = self._file.size // 16 if has_ended else max(log.limit, self._file.size // 4)
        if log.surplus > least or log.tail_rows > 2 * KEPT_ROWS:
            try:
                self._file.rewrite(log.tail_offset, partial(_without_middle, log))
            except OSError as error:
                self._note_problem(error)

    def _row(self, kind: str, step: str | None, content: str) -> Row:
        return Row(kind, self._run_id, clock.now(), step, content=content)

    def _write(self, row: Row) -> None:
        try:
            if self._rows_lost:
                lost = f"[{self._rows_lost} rows lost: {self.problem}]"
                self._file.add(self._row("note", None, lost))
                self._rows_lost = 0
            self._file.add(row)
        except OSError as error:
            self._rows_lost += 1
            self._note_problem(error)

    def _note_problem(self, error: OSError) -> None:
        self.problem = f"Can't write the log {self._file.path}: {error.strerror}"


class _StepLog:
    """What one step has waiting, and how much it has in the file."""

    def __init__(self, step: str | None, limit: int) -> None:
        self.step, self.limit = step, limit
        self.streams: dict[str, _Stream] = {}
        self.waiting: deque[tuple[str, bytes]] = deque()
        self.waiting_bytes = 0
        self.flushed_at = 0.0
        self.left_out = 0
        """Bytes that never reached the file, and that no row tells of yet."""
        self.head_room, self._head_rows = limit, 0
        self.tail_offset: int | None = None
        """Where its rows begin that may be taken out again."""
        self.tail_bytes = self.tail_rows = 0
        self.before_gap = 0
        """How many of `tail_bytes` lie before a gap, and so are no part of the end."""

    @property
    def surplus(self) -> int:
        return max(self.tail_bytes - self.limit, self.before_gap)

    def hear(self, stream: str, chunk: bytes, masker: Masker) -> None:
        if stream not in self.streams:
            self.streams[stream] = _Stream(masker)
        self.waiting.append((stream, chunk))
        self.waiting_bytes += len(chunk)
        while self.head_room <= 0 and self.waiting_bytes - len(self.waiting[0][1]) >= self.limit:
            name, oldest = self.waiting.popleft()
            self.waiting_bytes -= len(oldest)
            self.left_out += self.streams[name].skip(oldest)

    def count(self, size: int, offset: int) -> None:
        if self.head_room > 0 and self._head_rows < KEPT_ROWS:
            self.head_room -= size
            self._head_rows += 1
        else:
            self.begin_tail(offset)
            self.tail_bytes += size
            self.tail_rows += 1

    def begin_tail(self, offset: int) -> None:
        if self.tail_offset is None:
            self.tail_offset, self.head_room = offset, 0


class _Stream:
    """Turns the reads of one pipe into masked, whole lines."""

    def __init__(self, masker: Masker) -> None:
        self.since: float | None = None
        """When the unfinished line began to wait."""
        self._masked = MaskedStream(masker)
        self._unfinished = b""
        self._is_inside_skipped_line = False
        self._left_out = 0

    def lines(self, chunk: bytes) -> bytes:
        data = self._unfinished + self._masked.feed(chunk)
        if self._is_inside_skipped_line:
            self._left_out += (start := data.find(b"\n", 0, _ROW_BYTES) + 1)
            data, self._is_inside_skipped_line = data[start:], False
        end = data.rfind(b"\n") + 1
        if len(data) - end >= _ROW_BYTES:
            end = _whole_characters(data, len(data))
        self._unfinished = data[end:]
        if end or self.since is None:
            self.since = time.monotonic() if self._unfinished else None
        return data[:end]

    def overdue(self) -> bytes:
        if self.since is None or time.monotonic() < self.since + LINE_WAIT_SECONDS:
            return b""
        data, end = self._unfinished, _whole_characters(self._unfinished, len(self._unfinished))
        self._unfinished, self.since = data[end:], None
        return data[:end]

    def skip(self, chunk: bytes) -> int:
        left_out = len(self._unfinished) + self._masked.skip(chunk)
        self._unfinished, self.since = b"", None
        self._is_inside_skipped_line = not chunk.endswith(b"\n")
        return left_out

    def take_left_out(self) -> int:
        left_out, self._left_out = self._left_out, 0
        return left_out

    def finish(self) -> bytes:
        return self._unfinished + self._masked.feed(b"", final=True)


def _rows_of(data: bytes) -> Iterator[bytes]:
    start = 0
    while len(data) - start > _ROW_BYTES:
        limit = start + _ROW_BYTES
        end = data.rfind(b"\n", start, limit) + 1 or _whole_characters(data, limit)
        yield data[start:end]
        start = end
    if start < len(data):
        yield data[start:]


def _whole_characters(data: bytes, end: int) -> int:
    """`end`, or the start of the character that it would cut in two."""
    last = data[max(0, end - 3) : end]
    return end - len(last) + codecs.utf_8_decode(last, "replace", False)[1]


def _without_middle(log: _StepLog, rows: Iterator[Row]) -> Iterator[Row]:
    """Puts one gap in place of the step's oldest rows, and leaves other steps' as they are."""
    gap: Row | None = None
    is_past_gap, last = False, 0
    for row in rows:
        last = row.offset or 0
        if row.step == log.step and not is_past_gap:
            size = row.omitted or _size(row.content or "")
            if row.omitted or size <= log.surplus or log.tail_rows > KEPT_ROWS:
                gap = _gap(row, size + (gap.omitted or 0 if gap else 0))
                if not row.omitted:
                    log.tail_bytes, log.tail_rows = log.tail_bytes - size, log.tail_rows - 1
                    log.before_gap = max(0, log.before_gap - size)
                continue
            is_past_gap = True
            if gap:
                # Just before the row that follows it, so a reader who has kept up is past it.
                yield replace(gap, offset=last - 1)
                gap = None
        yield row
    if gap:
        yield replace(gap, offset=last + 1)


def _gap(at: Row, size: int) -> Row:
    return replace(at, type="note", content=f"[{size:,} bytes omitted]", omitted=size)


def _size(text: str) -> int:
    return len(text) if text.isascii() else len(text.encode())
