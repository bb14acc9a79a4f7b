"""Writing a run's log: one JSON row for each thing that happened, and what its steps printed."""

import codecs
import os

import msgspec

from archond import clock
from archond.model.log_row import Row

MAX_STEP_BYTES = 2 * 2**20
"""How much of one step's printing is logged."""

MAX_RUN_BYTES = 64 * 2**20
"""Beyond this size, a log takes only the rows that start and end things."""


class RunLog:
    """A full disk costs rows, never the run. Once there is room again, a row says how many."""

    def __init__(self, path: bytes, run_id: str) -> None:
        self.problem: str | None = None
        self._path = path
        self._file = os.open(path, os.O_WRONLY | os.O_APPEND | os.O_CREAT, 0o600)
        self._run_id = run_id
        self._size = os.fstat(self._file).st_size
        self._rows_lost = 0
        self._room: dict[str | None, int | None] = {}
        """What each step may still log. None once a row has said that the rest is left out."""
        self._decoders: dict[tuple[str, str], codecs.IncrementalDecoder] = {}

    def add(self, row: Row) -> None:
        if row.is_event:
            self._room.pop(row.step, None)
            self._write(row)
        else:
            self.say(row.type, row.step, row.content or "")

    def say(self, kind: str, step: str | None, text: str) -> None:
        if (left := self._room.get(step, MAX_STEP_BYTES)) is None or not text:
            return
        if room := max(0, min(left, MAX_RUN_BYTES - self._size)):
            self._room[step] = left - self._write(self._row(kind, step, text[:room]))
        if len(text) > room:
            self._room[step] = None
            self._write(self._row("note", step, "[log limit reached: rest omitted]"))

    def printed(self, stream: str, step: str, chunk: bytes) -> None:
        """An empty chunk is the end of the stream."""
        if self._room.get(step, MAX_STEP_BYTES) is not None:
            if (stream, step) not in self._decoders:
                self._decoders[stream, step] = codecs.getincrementaldecoder("utf-8")("replace")
            self.say(stream, step, self._decoders[stream, step].decode(chunk, final=not chunk))
        if not chunk:
            self._decoders.pop((stream, step), None)

    def close(self) -> None:
        os.close(self._file)

    def _row(self, kind: str, step: str | None, content: str) -> Row:
        return Row(kind, self._run_id, clock.now(), step, content=content)

    def _write(self, row: Row) -> int:
        data = line = msgspec.json.encode(row) + b"\n"
        if self._rows_lost:
            note = self._row("note", row.step, f"[{self._rows_lost} rows lost: {self.problem}]")
            data = b"\n%b\n%b" % (msgspec.json.encode(note), line)  # A torn row ends there.
        try:
            while data:
                self._size += (written := os.write(self._file, data))
                data = data[written:]
            self._rows_lost = 0
        except OSError as error:
            self._rows_lost += 1
            self.problem = f"Can't write the log {os.fsdecode(self._path)}: {error.strerror}"
        return len(line)
