"""The one way to run a process for a run: by asking a keeper."""

import os
import sys
from collections.abc import AsyncIterator, Callable, Mapping, Sequence
from contextlib import asynccontextmanager, suppress
from pathlib import Path
from typing import Any

import trio

from archond.errors import Invalid
from archond.keeper.links import Expected, KeeperLost, Link
from archond.keeper.protocol import (
    Answer,
    Exit,
    Finality,
    Finish,
    Finished,
    Mask,
    Open,
    Opened,
    Release,
    Spawn,
    Stop,
    WriteRow,
)
from archond.keeper.time_limit import TimeLimit
from archond.log import log
from archond.model.base import new_id
from archond.model.log_row import Row
from archond.model.masking.forms import Secret
from archond.model.masking.masker import NO_SECRETS

MAX_OUTPUT_BYTES = 16 * 1024 * 1024

_FOLLOWED_BYTES = 64 * 1024
_BUSY_SECONDS = 0.2
_AS_OS = sys.getfilesystemencoding(), sys.getfilesystemencodeerrors()
"""What `os.fsencode` passes, at a third of its cost for each variable."""


class Processes:
    """The processes of one execution, and its log.

    What a step leaves in the background serves later steps, and is stopped at the finish, unless it
    was started with `nohup` or `setsid`.
    """

    def __init__(
        self, link: Link, execution: str, run_id: str, time_limit: TimeLimit | None = None
    ) -> None:
        self.time_limit = time_limit or TimeLimit()
        self.started: set[str] = set()
        """Those of the adopted attempts that had started."""
        self.masker = NO_SECRETS
        """The same as the keeper's, for text that does not pass through there."""
        self._link, self._name, self._run_id = link, execution, run_id
        self._is_open = False

    @property
    def were_let_go(self) -> bool:
        """Whether they go on without this process, which must then leave their files alone."""
        return self._link.was_let_go

    async def open(
        self,
        *,
        log_path: str | None = None,
        artifacts: str | None = None,
        folders: Sequence[str] = (),
        adopts: Sequence[str] = (),
        always_recorded: bool = False,
    ) -> None:
        """Raises KeeperLost if the fate of an adopted attempt can't be known."""
        request = Open(
            self._name,
            self._run_id,
            os.fsencode(log_path) if log_path else None,
            os.fsencode(artifacts) if artifacts else None,
            [*map(os.fsencode, folders)],
            recorded=always_recorded or (self._link.outlives_us and log_path is not None),
            adopts=list(adopts),
        )
        self._is_open = True
        if not adopts:
            # An idle keeper makes the files while the engine gets ready. A busy one hears soon.
            self._link.send(request, now=not self._link.is_awaited)
            return
        has_waited = False
        while isinstance(opened := await self._ask(request), Opened) and opened.busy:
            if not has_waited:
                hint = "its steps are with another build's keeper, and it goes on when they end"
                log.info("run_waits_for_keeper", run_id=self._run_id, hint=hint)
            has_waited = True
            await trio.sleep(_BUSY_SECONDS)
        assert isinstance(opened, Opened)
        if opened.lost:
            raise KeeperLost(opened.lost)
        self.started = set(opened.started)

    def log(self, row: Row, key: str, *, is_repeat: bool = False) -> None:
        """An event is always followed by a commit or a start, and travels with that."""
        self._link.send(WriteRow(self._name, row, key, is_repeat), now=not row.is_event)

    def mask(self, secrets: list[Secret]) -> None:
        if (masker := self.masker.including(secrets)) is not self.masker:
            self.masker = masker
            self._link.send(Mask(self._name, secrets), now=False)

    async def flush(self) -> None:
        await self._link.flush()

    async def run(
        self,
        argv: Sequence[str],
        *,
        cwd: str,
        env: Mapping[str, str],
        attempt: str | None = None,
        keep: int = MAX_OUTPUT_BYTES,
        spool: Path | None = None,
        follow: Callable[[bytes], None] | None = None,
        **options: Any,
    ) -> Exit:
        """Run a program until it exits, which may be before its children let go of its pipes.

        `attempt` is an id that the journal has. `follow` is given all of the spool as it grows.
        The other options are those of `Spawn`.
        """
        await trio.lowlevel.checkpoint_if_cancelled()
        if attempt and attempt not in self.started:
            options["run_timeout"] = await self.time_limit.seconds_for_a_step()
        start = Spawn(
            self._name,
            attempt or new_id(),
            [*map(os.fsencode, argv)],
            os.fsencode(cwd),
            {name.encode(*_AS_OS): value.encode(*_AS_OS) for name, value in env.items()},
            keep=keep,
            spool=None if spool is None else bytes(spool),
            followed=follow is not None,
            is_attempt=attempt is not None,
            **options,
        )
        with self._link.expect(start.id) as expected:
            self._link.send(start)
            try:
                if spool and follow:
                    await self._follow(expected, spool, follow)
                exit = await self._answer(expected)
            except BaseException:
                self._link.send(Stop(self._name, start.id))
                await self._outlast(expected)
                raise
        assert isinstance(exit, Exit)
        if exit.run_timed_out:
            await self.time_limit.expire(exit.last_words)
        self.mask(exit.secrets)
        if exit.problem:
            raise Invalid(exit.problem)
        return exit

    async def finish(
        self, *, stop_all: bool, last_row: Row | None = None, ending: Finality = "final"
    ) -> None:
        """Return once the processes that are to end have, even if the caller is cancelled."""
        with self._link.expect(self._name) as expected:
            self._link.send(Finish(self._name, stop_all, last_row, ending))
            await self._outlast(expected)
        if not isinstance(expected.answer, Finished):
            await self._link.check()
            return
        for problem in expected.answer.problems:
            log.warning("keeper_trouble", run_id=self._run_id, problem=problem)

    def release(self) -> None:
        if self._is_open:
            self._is_open = False
            self._link.send(Release(self._name))

    async def _ask(self, request: Open) -> Answer:
        with self._link.expect(self._name) as expected:
            self._link.send(request)
            return await self._answer(expected)

    async def _answer(self, expected: Expected) -> Answer:
        while expected.answer is None:
            await self._news(expected)
        return expected.answer

    async def _news(self, expected: Expected) -> None:
        await self._link.check()
        await expected.news.wait()
        expected.news = trio.Event()

    async def _outlast(self, expected: Expected) -> None:
        with trio.CancelScope(shield=True):
            while expected.answer is None and not self._link.is_broken:
                await expected.news.wait()
                expected.news = trio.Event()

    async def _follow(self, expected: Expected, spool: Path, hear: Callable[[bytes], None]) -> None:
        offset, has_ended = 0, False
        while not has_ended:
            await self._news(expected)
            has_ended = expected.answer is not None
            while chunk := await trio.to_thread.run_sync(_read_at, spool, offset):
                offset += len(chunk)
                hear(chunk)


@asynccontextmanager
async def processes_for(link: Link, name: str) -> AsyncIterator[Processes]:
    """For work that is no run's, such as a poll's command."""
    processes = Processes(link, new_id(), name)
    await processes.open()
    has_ended = False
    try:
        yield processes
        has_ended = True
    finally:
        try:
            await processes.finish(stop_all=not has_ended)
        finally:
            processes.release()


def _read_at(path: Path, offset: int) -> bytes:
    with suppress(FileNotFoundError), path.open("rb") as file:
        return os.pread(file.fileno(), _FOLLOWED_BYTES, offset)
    return b""
