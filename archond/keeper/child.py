"""One process of a run, from its spawn to its `Exit`."""

import errno
import math
import os
import resource
import signal
import subprocess
import tempfile
import time
from collections.abc import Callable
from contextlib import ExitStack, suppress
from functools import partial, wraps
from pathlib import Path
from typing import TYPE_CHECKING, Concatenate, NamedTuple, ParamSpec

from archond import clock
from archond.keeper.last_words import LastWords
from archond.keeper.logs import RunLog
from archond.keeper.loop import EventLoop, report
from archond.keeper.protocol import Exit, Spawn
from archond.model.masking.masker import Masker
from archond.system import marks
from archond.system.marks import RUN_MARKER, Mark
from archond.system.platform import exit_descriptor

if TYPE_CHECKING:
    from archond.keeper.stopping import StopResult

P = ParamSpec("P")

LAST_WORDS_SECONDS = 0.25
"""After an exit, how long a child such as the `tee` of `exec > >(tee log)` may still add output."""

_SHUTDOWN_SECONDS = 5
"""A shutdown sends SIGTERM to the steps and the daemon at once. If the daemon heard of that end, it
would fail the step. So we wait until it has gone, and the next finds that the machine restarted."""

_CHUNK_BYTES = 64 * 1024
_LARGEST_PIPE_BYTES = 1024 * 1024
_DESCRIPTORS_FOR_STEPS = 0.75
"""Of the limit. The rest is kept for stopping them, for their logs, and for a daemon to connect."""

_drains: list[subprocess.Popen[bytes]] = []


class _Spawned(NamedTuple):
    process: subprocess.Popen[bytes]
    stdout: int
    stderr: int


def _contained(
    method: Callable[Concatenate["KeptProcess", P], None],
) -> Callable[Concatenate["KeptProcess", P], None]:
    """For what the loop calls: an error there fails this step, and no other."""

    @wraps(method)
    def call(self: "KeptProcess", /, *arguments: P.args, **options: P.kwargs) -> None:
        if not self._is_over:
            try:
                method(self, *arguments, **options)
            except Exception as error:
                self._give_up(report(error))

    return call


class KeptProcess:
    def __init__(
        self,
        loop: EventLoop,
        start: Spawn,
        mark: Mark,
        log: RunLog | None,
        masker: Masker,
        *,
        grew: Callable[[], None],
        ended: Callable[[Exit], None],
    ) -> None:
        self.start = start
        self._loop, self._mark, self._log = loop, mark, log
        self._grew, self._ended = grew, ended
        self._output = _Output(start)
        self._masker, self._last_words = masker, LastWords(masker)
        self._process: subprocess.Popen[bytes] | None = None
        self._pipes: dict[int, str] = {}
        self._exit_watch = ExitStack()
        self._is_spawning = self._is_stopping = self._was_stopped = self._is_over = False
        self._has_exited = self._timed_out = self._run_timed_out = False
        self._problem: str | None = None
        self._deadline = time.monotonic() + (start.timeout or math.inf)
        self._run_deadline = time.monotonic() + (start.run_timeout or math.inf)

    def spawn(self) -> None:
        self._is_spawning = True
        self._put_off_time_out()
        # A spawn hangs if its folder's mount does.
        self._loop.aside(self._spawn_unless_stopped, self._spawned)

    def _spawn_unless_stopped(self) -> _Spawned:
        with marks.marking(self._mark) as inherited:
            if self._was_stopped:
                raise InterruptedError(errno.EINTR, "It was stopped first")
            return _spawn(self.start, self._mark, inherited)

    def stop(self) -> None:
        """End it with all that it has started, unless it is about to be done anyway."""
        from archond.keeper.stopping import stop

        if not (self._is_stopping or self._has_exited or self._is_over):
            self._is_stopping = self._was_stopped = True
            leader = self._process.pid if self._process else None
            self._loop.in_thread(partial(stop, self._mark, leader), partial(self._stopped, leader))

    @_contained
    def _spawned(self, spawned: _Spawned | Exception) -> None:
        self._is_spawning = False
        if isinstance(spawned, Exception):
            self._problem = _why_not_started(os.fsdecode(self.start.argv[0]), spawned)
            self._has_exited = True
            self._conclude_when_done()
            return
        self._process, self._pipes = spawned.process, {spawned[1]: "stdout", spawned[2]: "stderr"}
        marks.set_on(spawned.process.pid, self._mark)  # In case that it had to spawn out of turn.
        for pipe in self._pipes:
            self._loop.watch(pipe, partial(self._hear, pipe))
        exit = self._exit_watch.enter_context(exit_descriptor(spawned.process.pid))
        self._loop.watch(exit, self._exited)
        self._exit_watch.callback(self._loop.unwatch, exit)
        if self._was_stopped:
            self.stop()

    @_contained
    def _hear(self, pipe: int) -> None:
        if self._read(pipe) and not self._has_exited and self.start.idle_timeout:
            self._put_off_time_out()
        is_full = self.start.stops_when_full and self._output.size > self.start.keep
        if is_full or (self.start.followed and self._output.problem):
            self.stop()
        self._conclude_when_done()

    def _read(self, pipe: int) -> bool:
        stream = self._pipes[pipe]
        try:
            chunk = os.read(pipe, _CHUNK_BYTES)
        except BlockingIOError:
            return False
        if not chunk:
            self._close(pipe)
            return False
        self._log_printed(stream, chunk)
        if stream == "stderr" or not self.start.prints_data:
            self._last_words.add(stream, chunk)
        if stream == "stdout":
            self._output.add(chunk)
            if self.start.followed:
                self._grew()
        return True

    def _close(self, pipe: int) -> None:
        stream = self._pipes.pop(pipe)
        self._loop.unwatch(pipe)
        os.close(pipe)
        self._log_printed(stream, b"")

    def _log_printed(self, stream: str, chunk: bytes) -> None:
        if self._log and self.start.logged_as:
            kind = self.start.stdout_as if stream == "stdout" else stream
            self._log.printed(kind, self.start.logged_as, chunk)

    def _put_off_time_out(self) -> None:
        silence = time.monotonic() + (self.start.idle_timeout or math.inf)
        self._loop.call_at(min(self._deadline, self._run_deadline, silence), self._time_out)

    @_contained
    def _time_out(self) -> None:
        self._timed_out = not self._was_stopped
        if self._timed_out and time.monotonic() >= self._run_deadline:
            self._run_timed_out, self._mark = True, Mark(self._mark.run_id)
        self.stop()

    @_contained
    def _exited(self) -> None:
        self._has_exited = True
        self._exit_watch.close()
        self._loop.call_at(math.inf, self._time_out)
        if not self._is_stopping:
            self._loop.call_at(time.monotonic() + LAST_WORDS_SECONDS, self._conclude)
        self._conclude_when_done()

    @_contained
    def _stopped(self, leader: int | None, stopped: "StopResult | Exception") -> None:
        self._is_stopping = False
        if isinstance(stopped, Exception):
            self._problem = f"Can't stop the step: {stopped!r}"
        elif stopped.untouchable and self._log:
            names = ", ".join(stopped.untouchable)
            self._log.say("note", self.start.logged_as, f"not ours to stop: {names}")
        if leader is None and self._process and not self._has_exited:
            self.stop()  # It was still being spawned.
        elif not self._is_spawning:
            self._conclude()

    def _conclude_when_done(self) -> None:
        if self._has_exited and not self._pipes and not self._is_stopping:
            self._conclude()

    @_contained
    def _conclude(self) -> None:
        self._exit_watch.close()
        for due in (self._time_out, self._conclude):
            self._loop.call_at(math.inf, due)
        for pipe in list(self._pipes):
            self._let_go(pipe)
        process, output, start = self._process, self._output, self.start
        code = None if process is None else process.wait() if self._has_exited else process.poll()
        lingers = process and not start.leaves_background and _has_members(process.pid)
        output.close()
        stdout = bytes(output.head)
        exit = Exit(
            id=start.id,
            code=-signal.SIGKILL if code is None else code,
            stdout=stdout,
            size=output.size,
            ends_line=output.ends_line,
            secrets=self._masker.found_in(stdout) if start.is_attempt else [],
            last_words=self._last_words.text(),
            timed_out=self._timed_out,
            run_timed_out=self._run_timed_out,
            problem=self._problem or (output.problem if start.followed else None),
            spool_problem=output.problem,
            session=process.pid if process and lingers else None,
            used_nohup=bool(lingers) and any(b"nohup" in word for word in start.argv),
            ended_at=clock.now(),
        )
        self._is_over = True
        was_terminated = code in (-signal.SIGTERM, 128 + signal.SIGTERM) and not self._was_stopped
        if was_terminated and self._loop.is_shared:
            self._loop.call_at(time.monotonic() + _SHUTDOWN_SECONDS, partial(self._ended, exit))
        else:
            self._ended(exit)

    def _give_up(self, problem: str) -> None:
        from archond.keeper.stopping import stop

        if self._is_over:
            return
        self._is_over = True
        self._exit_watch.close()
        for due in (self._time_out, self._conclude):
            self._loop.call_at(math.inf, due)
        for pipe in self._pipes:
            with suppress(KeyError):
                self._loop.unwatch(pipe)
        process = self._process
        leader = process.pid if process and process.returncode is None else None

        def end(_: object) -> None:
            for pipe in self._pipes:  # Only now, or a shell would go on after a broken pipe.
                os.close(pipe)
            self._output.close()
            if process:
                process.poll()
            self._ended(Exit(self.start.id, 1, problem=problem, ended_at=clock.now()))

        self._loop.in_thread(partial(stop, self._mark, leader), end)

    def _let_go(self, pipe: int) -> None:
        """Take what is in a pipe that others still hold. What they add later is not output."""
        for _ in range(_LARGEST_PIPE_BYTES // _CHUNK_BYTES + 1):
            if not self._read(pipe):
                break
        if pipe in self._pipes:
            _drain(pipe, self.start.env.get(b"PATH", b""))
            self._close(pipe)


class _Output:
    """The start of what a process printed, and all of it in a file once it is longer."""

    def __init__(self, start: Spawn) -> None:
        self.head = bytearray()
        self.size = 0
        self.ends_line = False
        self.problem: str | None = None
        self._start = start
        self._file: int | None = None

    def add(self, chunk: bytes) -> None:
        start = self._start
        if start.spool and self.size + len(chunk) > start.keep and not self.problem:
            try:
                self._spool(start.spool, chunk[: max(0, start.spool_limit - self.size)])
            except OSError as error:
                path = os.fsdecode(start.spool)
                self.problem = f"Can't keep the output in {path}: {error.strerror}"
        self.head += chunk[: start.keep - len(self.head)]
        self.size += len(chunk)
        self.ends_line = chunk.endswith(b"\n")

    def close(self) -> None:
        if self._file is not None:
            file, self._file = self._file, None
            os.close(file)

    def _spool(self, path: bytes, data: bytes) -> None:
        if self._file is None:
            Path(os.fsdecode(path)).parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            self._file = os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600)
            data = bytes(self.head) + data
        while data:
            data = data[os.write(self._file, data) :]


def _spawn(start: Spawn, mark: Mark, inherited: list[int]) -> _Spawned:
    with ExitStack() as ours, ExitStack() as theirs:
        pipes = []
        for _ in range(2):
            pipes.append(pipe := os.pipe())
            ours.callback(os.close, pipe[0])
            theirs.callback(os.close, pipe[1])
            os.set_blocking(pipe[0], False)
        if pipe[1] > _DESCRIPTORS_FOR_STEPS * resource.getrlimit(resource.RLIMIT_NOFILE)[0]:
            raise OSError(errno.EMFILE, "Too many steps are running for the hard `ulimit -n`")
        files = {at: _readable(content, theirs) for at, content in start.files.items()}
        process = subprocess.Popen(
            [b"%d" % files[at] if at in files else word for at, word in enumerate(start.argv)],
            cwd=start.cwd,
            env=start.env | {RUN_MARKER.encode(): mark.text.encode()},
            stdin=_readable(start.stdin, theirs) if start.stdin else subprocess.DEVNULL,
            stdout=pipes[0][1],
            stderr=pipes[1][1],
            start_new_session=True,
            pass_fds=[*inherited, *files.values()],
        )
        ours.pop_all()
    return _Spawned(process, pipes[0][0], pipes[1][0])


def _readable(content: bytes, closing: ExitStack) -> int:
    """A descriptor to hand to a process. Unlike with a pipe, it may read late or never."""
    file = closing.enter_context(tempfile.TemporaryFile())  # noqa: SIM115
    file.write(content)
    file.seek(0)
    return file.fileno()


def _drain(pipe: int, path: bytes) -> None:
    """Keep a background process from blocking on a full pipe, or dying of a closed one.

    It may live far longer than the keeper, so the reader is a process that lives just as long.
    """
    _drains[:] = [each for each in _drains if each.poll() is None]
    os.set_blocking(pipe, True)
    with suppress(OSError):
        _drains.append(
            subprocess.Popen(
                ["cat"],
                cwd="/",
                env={b"PATH": b"/bin:/usr/bin:" + path},
                stdin=pipe,
                stdout=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,
                start_new_session=True,
            )
        )
        marks.set_on(_drains[-1].pid, None)  # A step may have been spawning at that moment.


def _has_members(group: int) -> bool:
    try:
        os.killpg(group, 0)
    except (ProcessLookupError, PermissionError):
        return False
    return True


def _why_not_started(program: str, error: Exception) -> str:
    if not isinstance(error, OSError):
        return f"Can't start {program}: {error} in its arguments or environment"
    if error.errno == errno.E2BIG:
        return f"Can't start {program}: its arguments and environment are too large"
    name = error.filename and os.fsdecode(error.filename)
    folder = f" {name}:" if name and name != program else ""
    return f"Can't start {program}:{folder} {error.strerror}"
