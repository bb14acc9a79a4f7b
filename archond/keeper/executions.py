"""The keeper itself: what it does with each request, whichever way that reached it."""

import os
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from itertools import filterfalse
from pathlib import Path
from typing import TYPE_CHECKING

from archond.keeper.child import KeptProcess
from archond.keeper.logs import RunLog
from archond.keeper.loop import EventLoop, report
from archond.keeper.protocol import (
    Answer,
    Exit,
    Finish,
    Finished,
    Grew,
    Mask,
    Open,
    Opened,
    Release,
    Request,
    Spawn,
    Stop,
    WriteRow,
)
from archond.keeper.records import Entry, History, Logged, RecordFile, Spares, Spawned, Unusable
from archond.model.masking.masker import NO_SECRETS
from archond.system.marks import Mark

if TYPE_CHECKING:
    from archond.keeper.stopping import StopResult

Peer = Callable[[Answer], None]
"""A client, as the way to answer it."""

_SPARE_RECORDS = 8


class Keeper:
    def __init__(self, loop: EventLoop, records: Path | None) -> None:
        self._loop = loop
        self._records = records
        self._spares = Spares(_SPARE_RECORDS if loop.is_shared else 0)
        self._executions: dict[str, _Kept] = {}

    @property
    def is_idle(self) -> bool:
        return not self._executions

    def handle(self, peer: Peer, request: Request) -> None:
        name = request.execution
        if isinstance(request, Open):
            self._open(peer, request)
            return
        kept = self._executions[name]
        match request:
            case WriteRow():
                kept.log_once(request)
            case Mask():
                kept.mask(request)
            case Spawn():
                kept.start(request)
            case Stop():
                if child := kept.children.get(request.id):
                    child.stop()
            case Finish():
                kept.finish(request)
            case Release():
                del self._executions[name]
                kept.close(for_good=True)

    def lose(self, peer: Peer) -> None:
        """A client has gone. Its attempts go on, for whoever takes over."""
        self._spares.close()
        for name, kept in list(self._executions.items()):
            if kept.peer == peer:
                kept.peer = None
                for child in list(kept.children.values()):
                    if not child.start.is_attempt:
                        child.stop()
                self._leave_to_record(name)

    def _open(self, peer: Peer, request: Open) -> None:
        name = request.execution
        if name not in self._executions:
            at_rest = partial(self._leave_to_record, name)
            self._executions[name] = _Kept(self._loop, self._spares, request, at_rest)
        kept = self._executions[name]
        kept.peer = peer
        opened = kept.take_record(self._records and self._records / name, request)
        if request.adopts:
            peer(opened)

    def _leave_to_record(self, name: str) -> None:
        """Let go of an execution that has no client and no process. Its record says the rest."""
        kept = self._executions.get(name)
        if kept and kept.peer is None and not kept.is_busy:
            del self._executions[name]
            kept.close(for_good=False)


class _Kept:
    """One execution."""

    def __init__(
        self, loop: EventLoop, spares: Spares, request: Open, at_rest: Callable[[], None]
    ) -> None:
        self.peer: Peer | None = None
        self.children: dict[str, KeptProcess] = {}
        self._loop, self._spares, self._request, self._at_rest = loop, spares, request, at_rest
        self._history = History()
        self._has_history = False
        self._record: RecordFile | None = None
        self._log: RunLog | None = None
        self._masker = NO_SECRETS
        self._finish: Finish | None = None
        self._is_stopping = False
        self._obstacle: str | None = None
        """Why no step can start."""

    @property
    def is_busy(self) -> bool:
        return bool(self.children) or self._is_stopping

    def take_record(self, path: Path | None, request: Open) -> Opened:
        name, adopts = request.execution, request.adopts
        if self._has_history:
            self._finish = None  # The last client's. This one will ask for its own.
            if request.artifacts:
                with suppress(OSError):
                    _path(request.artifacts).mkdir(exist_ok=True)
        elif path and (request.recorded or adopts):
            try:
                self._record = self._record or self._spares.take(path)
                if self._record is None and not adopts:
                    # Left as it is, it would say of the steps to come that they never started.
                    path.unlink(missing_ok=True)
                    self._record = RecordFile.take(path)
                if self._record:
                    self._history = self._record.load(adopts)
                elif adopts:
                    return Opened(name, busy=True)
            except Unusable as reason:
                return Opened(name, lost=str(reason))
            except OSError as error:
                if adopts:
                    return Opened(name, lost=f"the keeper can't open {path}: {error.strerror}")
                try:
                    path.unlink(missing_ok=True)
                except OSError:
                    self._obstacle = f"Can't write the keeper's record {path}: {error.strerror}"
        self._has_history = True
        self._open_files()
        return Opened(name, started=[each for each in adopts if each in self._history.started])

    def _open_files(self) -> None:
        """Not while another keeper has the record: that one adds to the log, and replaces it."""
        request = self._request
        if self._log:
            return
        try:
            for folder in filterfalse(os.path.isdir, request.folders):
                _path(folder).mkdir(parents=True, exist_ok=True)
            if request.artifacts:
                _path(request.artifacts).mkdir(parents=True, exist_ok=True)
            if request.log:
                self._log = RunLog(self._loop, request.log, request.run_id)
                self._log.masker = self._masker
        except OSError as error:
            what = os.fsdecode(error.filename or "the run's log")
            self._obstacle = f"Can't create {what}: {error.strerror}"

    def log_once(self, request: WriteRow) -> None:
        if not self._log or request.key in self._history.logged:
            return
        if request.is_repeat and not self._history.was_read:
            return
        # A keeper that died between a row and its note has left that row at the end of the log.
        last, self._log.found_last = self._log.found_last, None
        row = request.row
        if not (self._history.was_read and last and (last.type, last.step) == (row.type, row.step)):
            try:
                self._log.add(row)
            except Exception as error:  # It would come again with each takeover.
                self._log.problem = report(error)
        self._note(Logged(request.key))

    def mask(self, request: Mask) -> None:
        self._masker = self._masker.including(request.secrets)
        if self._log:
            self._log.masker = self._masker

    def start(self, start: Spawn) -> None:
        if start.id in self.children:
            self._answer(Grew(start.id))
        elif start.id in self._history.exits:
            self._answer(self._history.exits[start.id])
        elif self._obstacle:
            self._answer(Exit(start.id, 1, problem=self._obstacle))
        else:
            if start.is_attempt:
                self._note(Spawned(start.id, start.spool))
                if self._record and self._record.misleads:
                    self._note(refusal := Exit(start.id, 1, problem=self._record.problem))
                    self._answer(refusal)
                    return
            child = self.children[start.id] = KeptProcess(
                self._loop,
                start,
                Mark(self._request.run_id, start.id),
                self._log,
                self._masker,
                grew=partial(self._answer, Grew(start.id)),
                ended=self._ended,
            )
            child.spawn()

    def finish(self, request: Finish) -> None:
        self._finish = request
        for child in list(self.children.values()) if request.stop_all else ():
            child.stop()
        self._finish_when_quiet()

    def close(self, *, for_good: bool) -> None:
        try:
            if self._log:
                self._log.close()
        finally:
            if self._record and for_good:
                self._spares.release(self._record)
            elif self._record:
                self._record.close(remove=False)
        for exit in self._history.exits.values() if for_good else ():
            started = self._history.started.get(exit.id)
            if exit.overflowed and started and started.spool:
                with suppress(OSError):
                    _path(started.spool).unlink()

    def _ended(self, exit: Exit) -> None:
        if self.children.pop(exit.id).start.is_attempt:
            self._note(exit)
        elif exit.session:
            self._history.add(exit)
        self._answer(exit)
        self._finish_when_quiet()
        self._at_rest()

    def _finish_when_quiet(self) -> None:
        if self._finish is None or self.is_busy:
            return
        finish, self._finish = self._finish, None
        exits = self._history.exits.values()
        sessions = {exit.session: exit.used_nohup for exit in exits if exit.session}
        if not (finish.stop_all or sessions):
            self._finished(finish, None)
            return
        from archond.keeper.stopping import stop, stop_background

        mark, self._is_stopping = Mark(self._request.run_id), True
        work = partial(stop, mark) if finish.stop_all else partial(stop_background, mark, sessions)
        self._loop.in_thread(work, partial(self._finished, finish))

    def _finished(self, finish: Finish, stopped: "StopResult | Exception | None") -> None:
        self._is_stopping = False
        try:
            problems = self._wrap_up(finish, stopped)
        except Exception as error:
            problems = [report(error)]
        self._answer(Finished(finish.execution, problems))
        self._finish_when_quiet()  # For a client that has taken over meanwhile.
        self._at_rest()

    def _wrap_up(self, finish: Finish, stopped: "StopResult | Exception | None") -> list[str]:
        """Gives what could not be stopped or written."""
        problems = []
        if not self._has_history:
            self._open_files()
        if isinstance(stopped, Exception):
            problems.append(f"Can't stop the run's processes: {stopped!r}")
        elif stopped:
            if stopped.names and self._log:
                hint = (
                    "" if finish.stop_all else "; start it with nohup or setsid to let it live on"
                )
                names = ", ".join(stopped.names)
                self._log.say("note", None, f"stopped what ran in the background: {names}{hint}")
            problems += [f"{name} is not ours to stop" for name in stopped.untouchable]
        if finish.last_row:
            self.log_once(WriteRow(finish.execution, finish.last_row, finish.last_row.type))
        if self._request.artifacts and finish.ending != "paused":
            remove = _path(self._request.artifacts).rmdir  # It fails unless the folder is empty.
            if finish.ending == "final":
                self._loop.aside(remove, lambda _: None)  # It takes as long as all the rest.
            else:
                with suppress(OSError):
                    remove()
        return problems + [e.problem for e in (self._log, self._record) if e and e.problem]

    def _note(self, entry: Entry) -> None:
        self._history.add(entry)
        if self._record:
            self._record.add(entry)

    def _answer(self, answer: Answer) -> None:
        if self.peer:
            self.peer(answer)


def _path(name: bytes) -> Path:
    return Path(os.fsdecode(name))
