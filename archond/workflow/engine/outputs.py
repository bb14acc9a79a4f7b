"""A step's output. A short text lives in the journal; anything else in a file, with a preview."""

import hashlib
import os
from io import BufferedRandom
from pathlib import Path

import trio

from archond.errors import Invalid
from archond.model.base import new_id
from archond.model.step import Output

MAX_INLINE_BYTES = 32 * 1024
MAX_OUTPUT_BYTES = 64 * 2**20


def read_whole(output: Output) -> str:
    """All of it. Bytes that are not UTF-8 are kept as surrogates, as `os.fsdecode` does."""
    if output.file is None:
        return output.text
    try:
        data = Path(output.file).read_bytes()
    except OSError as error:
        raise Invalid(f"Can't read the output in {output.file}: {error.strerror}") from error
    if len(data) > MAX_OUTPUT_BYTES:
        problem = f"The output was cut at {MAX_OUTPUT_BYTES >> 20} MiB, so it can't be used"
        raise Invalid(problem, hint="pass it as a file in $ARTIFACTS_DIR")
    return data.decode(errors="surrogateescape")


class Spool:
    """Takes an output as it comes, in flat memory. Leaving unfinished removes its file."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._head = b""
        self._size = 0
        self._ends_line = False
        self._file: BufferedRandom | None = None

    def __enter__(self) -> "Spool":
        return self

    def __exit__(self, *_: object) -> None:
        if self._file and not self._file.closed:
            Path(self._file.name).unlink()
            self._file.close()

    def write(self, chunk: bytes) -> None:
        if self._file is None and self._size + len(chunk) > MAX_INLINE_BYTES:
            self._file = self._open()
        if self._file:
            # One byte over the limit is how a reader knows that the rest is missing.
            self._file.write(chunk[: max(0, MAX_OUTPUT_BYTES + 1 - self._size)])
        self._head += chunk[: MAX_INLINE_BYTES - len(self._head)]
        self._size += len(chunk)
        self._ends_line = chunk.endswith(b"\n")

    async def finish(self, *, drop_newline: bool) -> Output:
        size = self._size - (drop_newline and self._ends_line)
        head = self._head[:size]
        # Neither database can hold a NUL or a byte that is not UTF-8 as text.
        text = head.decode(errors="replace").replace("\0", "\ufffd")
        if self._file is None and text.encode() == head:
            return Output(text)
        file = self._file = self._file or self._open()
        file.truncate(min(size, MAX_OUTPUT_BYTES + 1))
        path = await trio.to_thread.run_sync(_store, file)
        kept = f"the first {MAX_OUTPUT_BYTES >> 20} MiB" if size > MAX_OUTPUT_BYTES else "all"
        return Output(f"{text}\n[output of {size} bytes: {kept} in {path}]", str(path))

    def _open(self) -> BufferedRandom:
        self._folder.mkdir(mode=0o700, exist_ok=True)
        file = (self._folder / f"{new_id()}.out").open("xb+")
        file.write(self._head)
        return file


def _store(file: BufferedRandom) -> Path:
    """Name a file by its content, so that equal outputs have equal previews, and one file."""
    os.fsync(file.fileno())
    file.seek(0)
    path = Path(file.name)
    path = path.replace(path.with_stem(hashlib.file_digest(file, "sha256").hexdigest()[:32]))
    file.close()
    return path


async def keep(text: str, folder: Path, fields: list[str] | None = None) -> Output:
    with Spool(folder) as spool:
        spool.write(text.encode(errors="surrogateescape"))
        output = await spool.finish(drop_newline=False)
    return Output(output.text, output.file, fields)
