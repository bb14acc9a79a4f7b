"""A step's output. A short text lives in the journal; anything else in a file, with a preview.

So does one that holds a secret. Its file is among the run's own, which no route serves, and the
journal has only the masked text.
"""

import hashlib
import os
import tempfile
from contextlib import suppress
from pathlib import Path

from archond.blocking.waiting import in_thread
from archond.errors import Invalid
from archond.keeper.protocol import Exit
from archond.model.masking.masker import MaskedStream, Masker
from archond.model.step import Output

MAX_INLINE_BYTES = 32 * 1024
MAX_OUTPUT_BYTES = 64 * 2**20
SPOOLED_BYTES = MAX_OUTPUT_BYTES + 1
"""One byte over the limit is how a reader knows that the rest is missing."""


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


async def keep(text: str, folder: Path, masker: Masker, fields: list[str] | None = None) -> Output:
    output = await _keep_bytes(text.encode(errors="surrogateescape"), folder, masker)
    return Output(output.text, output.file, fields)


async def keep_printed(exit: Exit, spool: Path, masker: Masker) -> Output:
    """What a program printed, without its last newline. The spool stays the keeper's."""
    size = exit.size - exit.ends_line
    if not exit.overflowed:
        return await _keep_bytes(exit.stdout[:size], spool.parent, masker)
    if exit.spool_problem:  # The step has done its work. Only one that refers to this must fail.
        marker = f"[output of {size} bytes: the rest is lost. {exit.spool_problem}]"
        return Output(f"{_preview(exit.stdout, size, masker)}\n{marker}", f"{spool}.lost")
    path = await in_thread(lambda: _store(spool, size))
    return _with_preview(exit.stdout, size, path, masker)


async def _keep_bytes(data: bytes, folder: Path, masker: Masker) -> Output:
    is_short_text = len(data) <= MAX_INLINE_BYTES and _as_text(data).encode() == data
    shown = masker.mask(data) if is_short_text else b""
    if is_short_text and shown == data:
        return Output(data.decode())
    path = await keep_in_file(data, folder)
    if is_short_text:
        return Output(_as_text(shown), str(path))
    return _with_preview(data, len(data), path, masker)


async def keep_in_file(data: bytes, folder: Path) -> Path:
    def write() -> Path:
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        with tempfile.NamedTemporaryFile(dir=folder) as staged:
            staged.write(data[:SPOOLED_BYTES])
            staged.flush()
            return _store(Path(staged.name), len(data))

    return await in_thread(write)


def _with_preview(head: bytes, size: int, path: Path, masker: Masker) -> Output:
    kept = f"the first {MAX_OUTPUT_BYTES >> 20} MiB" if size > MAX_OUTPUT_BYTES else "all"
    marker = f"[output of {size} bytes: {kept} in {path}]"
    return Output(f"{_preview(head, size, masker)}\n{marker}", str(path))


def _preview(head: bytes, size: int, masker: Masker) -> str:
    is_whole = size <= MAX_INLINE_BYTES
    return _as_text(MaskedStream(masker).feed(head[:MAX_INLINE_BYTES], final=is_whole))


def _as_text(data: bytes) -> str:
    """Neither database can hold a NUL or a byte that is not UTF-8 as text."""
    return data.decode(errors="replace").replace("\0", "\ufffd")


def _store(spool: Path, size: int) -> Path:
    """Name a file by its content, so that equal outputs have equal previews, and one file."""
    with spool.open("rb+") as file:
        file.truncate(min(size, SPOOLED_BYTES))
        os.fsync(file.fileno())
        path = spool.with_name(f"{hashlib.file_digest(file, 'sha256').hexdigest()[:32]}.out")
    with suppress(FileExistsError):
        path.hardlink_to(spool)
    return path
