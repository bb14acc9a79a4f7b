"""What a run leaves on its host's disk: its log and its artifacts.

An agent writes the artifacts, so no link among them is ever followed.
"""

import os
import stat
from collections.abc import Iterator
from contextlib import ExitStack, suppress
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Annotated, BinaryIO
from urllib.parse import quote

from msgspec import Meta

from archond import clock
from archond.errors import NotFound
from archond.journal import runs
from archond.journal.sqlite_files import refuse_if_journal
from archond.model.base import View
from archond.model.log_row import Row
from archond.model.masking.masker import Masker
from archond.model.run import Run, RunStatus
from archond.operations.base import ById, Context, operation
from archond.operations.runs.masked_artifacts import masker_of
from archond.workflow.engine.transcript import read_rows

MAX_ARTIFACTS = 500
MAX_DEPTH = 32
_FOLDER = os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW

Offset = Annotated[int, Meta(ge=0, le=2**40)]


class ReadLog(View, frozen=True):
    id: str
    offset: Offset | None = None
    """0, or the `next` of an earlier answer. Without it, the end of the log is given."""


class Log(View, frozen=True):
    status: RunStatus
    """As it was before the rows were read: if it is final and there is no more, that was all."""
    rows: list[Row]
    start: int
    next: int
    more: bool


class Artifact(View, frozen=True):
    path: str
    size: int
    modified_at: clock.Timestamp
    url_path: str
    """The path's own bytes, percent-encoded. In `path`, those that are not UTF-8 are replaced."""


class Artifacts(View, frozen=True):
    files: list[Artifact]
    more: bool


@operation("run.read_log", "read")
async def read_log(context: Context, request: ReadLog) -> Log:
    """Up to a megabyte of a run's log, and where to go on from."""
    run = await run_of_this_home(context, request.id)

    def read() -> Log:
        rows, end, more = read_rows(run.transcript_path, request.offset)
        return Log(run.status, rows, (rows[0].offset or 0) if rows else end, end, more)

    return await context.runtime.offload(read)


@operation("run.list_artifacts", "read")
async def list_artifacts(context: Context, request: ById) -> Artifacts:
    """The files in a run's artifacts folder."""
    run = await run_of_this_home(context, request.id)
    found = await context.runtime.offload(
        lambda: list(islice(_artifacts(run.artifacts_path), MAX_ARTIFACTS + 1))
    )
    return Artifacts(found[:MAX_ARTIFACTS], more=len(found) > MAX_ARTIFACTS)


async def open_artifact(context: Context, run_id: str, path: str) -> tuple[BinaryIO, Masker]:
    run = await run_of_this_home(context, run_id)
    masker = await masker_of(context.runtime.home, run.plan, run.user_id)
    return await context.runtime.offload(partial(_open_below, run.artifacts_path, path)), masker


async def open_log(context: Context, run_id: str) -> BinaryIO:
    path = Path((await run_of_this_home(context, run_id)).transcript_path)
    return await context.runtime.offload(partial(_open_below, str(path.parent), path.name))


async def run_of_this_home(context: Context, run_id: str) -> Run:
    run = await context.runtime.read(partial(runs.get, run_id=run_id))
    if run.home != context.runtime.home.id:
        raise NotFound(
            f"The run's log and artifacts stay on {run.host or 'another host'}",
            hint="ask that host's console",
        )
    return run


def _artifacts(root: str) -> Iterator[Artifact]:
    with suppress(OSError):  # It was never made, or has been pruned.
        for folder, folders, names, descriptor in os.fwalk(root):
            place = Path(folder).relative_to(root)
            folders[:] = sorted(folders) if len(place.parts) < MAX_DEPTH else []
            for name in sorted(names):
                with suppress(FileNotFoundError):
                    about = os.stat(name, dir_fd=descriptor, follow_symlinks=False)
                    if stat.S_ISREG(about.st_mode):
                        path, at = bytes(place / name), clock.stamp(about.st_ctime)
                        yield Artifact(
                            path.decode(errors="replace"), about.st_size, at, quote(path)
                        )


def _open_below(root: str, path: str) -> BinaryIO:
    """Open a path one name at a time, so that a folder swapped for a link is never followed."""
    *folders, name = parts = path.split("/")
    missing = NotFound(f"The run has no file {path!r}")
    if {"", ".", ".."} & set(parts) or len(folders) > MAX_DEPTH:
        raise missing
    with ExitStack() as opened:
        try:
            folder = None
            for step in (root, *folders):
                folder = os.open(step, _FOLDER, dir_fd=folder)
                opened.callback(os.close, folder)
            refuse_if_journal(name, folder)  # A step could have made a hard link to it.
            # Without O_NONBLOCK, a named pipe would hold the thread for ever.
            file = os.open(name, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK, dir_fd=folder)
        except OSError as error:
            raise missing from error
    if not stat.S_ISREG(os.fstat(file).st_mode):
        os.close(file)
        raise missing
    return os.fdopen(file, "rb")
