"""A run's log on disk: one JSON row on each line.

Rows are added at the end. To keep the file small, those from the middle of a long output are later
taken out, by writing a new file and renaming it. So a reader does not keep its place by a position
in the file, but by a row's `offset`: the position that it would have if none had ever been taken
out. A row without one, as older versions wrote them, stands at its true position.
"""

import os
from bisect import bisect_left
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import BinaryIO

import msgspec
from msgspec.structs import replace

from archond.model.log_row import Row

_ROWS = msgspec.json.Decoder(Row)
_COPY_BYTES = 256 * 1024
_LONGER_THAN_A_ROW = 2**20


def rows_from(file: BinaryIO, offset: int) -> Iterator[tuple[Row, int]]:
    """The whole rows from `offset` on, each with the offset that follows it."""
    return _rows_at(file, _position_of(file, offset))


def last_rows(file: BinaryIO, size: int) -> Iterator[tuple[Row, int]]:
    """As `rows_from`, for the rows that begin in the file's last `size` bytes."""
    return _rows_at(file, max(0, file.seek(0, os.SEEK_END) - size))


def end_offset(file: BinaryIO) -> int:
    """The offset that follows the last whole row."""
    return max((after for _, after in last_rows(file, _LONGER_THAN_A_ROW)), default=0)


def _position_of(file: BinaryIO, offset: int) -> int:
    """A position from which the next whole row is the first at `offset` or after it."""

    def offset_of_next(position: int) -> int:
        return next((row.offset or 0 for row, _ in _rows_at(file, position)), offset)

    return offset and bisect_left(range(file.seek(0, os.SEEK_END)), offset, key=offset_of_next)


def _rows_at(file: BinaryIO, position: int) -> Iterator[tuple[Row, int]]:
    file.seek(max(0, position - 1))
    position += len(file.readline()) - 1 if position else 0
    for line in file:
        if not line.endswith(b"\n"):
            return
        try:
            row = _ROWS.decode(line)
        except (msgspec.DecodeError, UnicodeError):
            pass  # Torn by a crash or a full disk.
        else:
            offset = position if row.offset is None else row.offset
            # The row for a gap is put in afterwards, and has only one offset to itself.
            after = offset + (1 if row.omitted else len(line))
            yield replace(row, offset=offset) if row.offset is None else row, after
        position += len(line)


class LogFile:
    """The writer's side. Its methods raise OSError."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self._descriptor = os.open(path, os.O_RDWR | os.O_APPEND | os.O_CREAT, 0o600)
        self.size = self.next_offset = os.fstat(self._descriptor).st_size
        self._is_torn = bool(self.size) and os.pread(self._descriptor, 1, self.size - 1) != b"\n"
        self.found_last: Row | None = None
        if self.size:
            self._find_next_offset()

    def add(self, row: Row) -> None:
        data = b"\n" if self._is_torn else b""
        data += msgspec.json.encode(replace(row, offset=self.next_offset)) + b"\n"
        self.next_offset += len(data)
        while data:
            self.size += (written := os.write(self._descriptor, data))
            data = data[written:]
            self._is_torn = bool(data)

    def rewrite(self, offset: int, edit: Callable[[Iterator[Row]], Iterator[Row]]) -> None:
        """Replace the rows from `offset` on. If that fails, the file stays as it was."""
        staged = staged_path(self.path)
        descriptor = os.open(staged, os.O_RDWR | os.O_APPEND | os.O_CREAT | os.O_TRUNC, 0o600)
        try:
            with (
                os.fdopen(self._descriptor, "rb", closefd=False) as old,
                os.fdopen(descriptor, "wb", closefd=False) as new,
            ):
                position = _position_of(old, offset)
                old.seek(0)
                while chunk := old.read(min(_COPY_BYTES, position - old.tell())):
                    new.write(chunk)
                if position and os.pread(self._descriptor, 1, position - 1) != b"\n":
                    new.write(old.readline())
                rows = (row for row, _ in _rows_at(old, position))
                new.writelines(msgspec.json.encode(row) + b"\n" for row in edit(rows))
            staged.replace(self.path)
        except OSError:
            os.close(descriptor)
            with suppress(OSError):
                staged.unlink()
            raise
        os.close(self._descriptor)
        self._descriptor, self._is_torn = descriptor, False
        self.size = os.fstat(descriptor).st_size

    def close(self) -> None:
        os.close(self._descriptor)

    def _find_next_offset(self) -> None:
        with os.fdopen(self._descriptor, "rb", closefd=False) as file:
            for row, after in last_rows(file, _LONGER_THAN_A_ROW):
                self.found_last, self.next_offset = row, max(self.next_offset, after)


def staged_path(path: Path) -> Path:
    """Where the next version is written, and where a keeper that is killed meanwhile leaves it."""
    return path.with_suffix(".new")
