"""A run's log: one JSON row for each thing that happened, and what its steps printed."""

import codecs
import os
from contextlib import suppress
from pathlib import Path

import msgspec

from archond import clock
from archond.model.base import Record
from archond.text import printable

MAX_STEP_BYTES = 2 * 2**20
"""How much of one step's printing is logged."""
MAX_RUN_BYTES = 64 * 2**20
"""Beyond this size, a transcript takes only the rows that start and end things."""
_READ_BYTES = 2**20


class Row(Record, frozen=True, omit_defaults=True):
    type: str
    """`workflow_` start, resume, pause, complete, cancel or error; `node_` start, complete,
    skipped, pause or error; or what a step said: stdout, stderr, assistant, tool or note."""
    workflow_id: str
    ts: clock.Timestamp
    step: str | None = None
    workflow_name: str | None = None
    content: str | None = None
    error: str | None = None
    duration_ms: int | None = None
    cost_usd: float | None = None


class Transcript:
    def __init__(self, path: str, run_id: str) -> None:
        self._file = os.open(path, os.O_WRONLY | os.O_APPEND | os.O_CREAT, 0o600)
        self._run_id = run_id
        self.size = os.fstat(self._file).st_size

    def write(self, kind: str, step: str | None = None, **fields: object) -> int:
        """Append a row and give its size. A full disk costs rows, never the run."""
        row = msgspec.json.encode(Row(kind, self._run_id, clock.now(), step, **fields))  # type: ignore[arg-type]
        with suppress(OSError):
            self.size += os.write(self._file, row + b"\n")
        return len(row)

    def close(self) -> None:
        os.close(self._file)


class StepLog:
    """What one step prints, up to the limits, and then a row that says so."""

    def __init__(self, transcript: Transcript, step: str) -> None:
        self._transcript, self._step = transcript, step
        self._room: int | None = MAX_STEP_BYTES
        self._decoders: dict[str, codecs.IncrementalDecoder] = {}

    def say(self, kind: str, text: str) -> None:
        if self._room is None or not text:
            return
        room = max(0, min(self._room, MAX_RUN_BYTES - self._transcript.size))
        if room:
            self._room -= self._transcript.write(kind, self._step, content=text[:room])
        if len(text) > room:
            self._room = None
            self._transcript.write("note", self._step, content="[log limit reached: rest omitted]")

    def stream(self, kind: str, chunk: bytes) -> None:
        if self._room is not None:
            if kind not in self._decoders:
                self._decoders[kind] = codecs.getincrementaldecoder("utf-8")("replace")
            self.say(kind, self._decoders[kind].decode(chunk))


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
    if row.type.startswith(("workflow_", "node_")):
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
