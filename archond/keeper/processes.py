"""The one way to run a step's process.

A step costs no thread and no task: it is spawned in line (by vfork), and the calling task waits on
one selector for both of its pipes and its exit. Threads come in only to stop something.
"""

import errno
import math
import os
import selectors
import signal
import subprocess
import tempfile
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from typing import TYPE_CHECKING, Self

import trio

from archond.config.environment import RUN_MARKER
from archond.errors import Invalid
from archond.keeper import stopping
from archond.model.base import Record, new_id
from archond.system import platform

if TYPE_CHECKING:
    from psutil import Process

MAX_OUTPUT_BYTES = 16 * 1024 * 1024
STDERR_TAIL_BYTES = 8 * 1024

_CHUNK_BYTES = 64 * 1024
_LARGEST_PIPE_BYTES = 1024 * 1024
_LAST_WORDS_SECONDS = 0.25
"""After an exit, how long a child such as the `tee` of `exec > >(tee log)` may still add output."""

Listener = Callable[[bytes], None]


class Exit(Record, frozen=True):
    code: int
    """Negative for a signal."""
    stdout: bytes
    overflowed: bool
    """Whether more was printed than `stdout` holds."""
    stderr: bytes
    """Only its end."""
    timed_out: bool

    @property
    def ok(self) -> bool:
        return self.code == 0 and not self.timed_out

    @property
    def reason(self) -> str:
        """What happened, to follow the name of what ran."""
        if self.timed_out:
            return "timed out"
        names = {-each.value: each.name for each in signal.Signals}
        killed = f"was killed by {names.get(self.code, f'signal {-self.code}')}"
        what = killed if self.code < 0 else f"exited with code {self.code}"
        complaint = self.stderr.decode(errors="replace").strip()
        return f"{what}: {complaint}" if complaint else what


class Processes:
    """The processes of one execution of a run.

    What a step leaves in the background serves later steps, and is stopped with the execution. Only
    a process in a new session outlives it, and only if the execution ends by itself.
    """

    def __init__(self, run_id: str) -> None:
        self._run_id = run_id
        self._lingering: list[Process] = []

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, failure: type[BaseException] | None, *_: object) -> None:
        if failure:
            await self.stop_all()
        elif self._lingering:
            await _stop(None, self._lingering)

    async def stop_all(self) -> None:
        await _stop(f"{self._run_id}/", self._lingering)

    async def run(
        self,
        argv: Sequence[str],
        *,
        cwd: str,
        env: Mapping[str, str],
        stdin: bytes = b"",
        timeout: float | None = None,
        idle_timeout: float | None = None,
        on_stdout: Listener | None = None,
        on_stderr: Listener | None = None,
        keep: int = MAX_OUTPUT_BYTES,
        pass_fds: Collection[int] = (),
    ) -> Exit:
        """Run a program until it exits, which may be before its children let go of its pipes."""
        await trio.lowlevel.checkpoint_if_cancelled()
        marker = f"{self._run_id}/{new_id()}"
        output = _Output(keep, on_stdout, on_stderr)
        with ExitStack() as ours:
            with ExitStack() as theirs:
                try:
                    child = subprocess.Popen(  # noqa: ASYNC220
                        argv,
                        cwd=cwd,
                        env={**env, RUN_MARKER: marker},
                        stdin=theirs.enter_context(readable_file(stdin)),
                        stdout=output.pipe(output.hear_stdout, ours, theirs),
                        stderr=output.pipe(output.hear_stderr, ours, theirs),
                        start_new_session=True,
                        pass_fds=pass_fds,
                    )
                except (OSError, ValueError) as error:
                    raise _cannot_start(argv[0], error) from error
            exited = False
            try:
                exited = await output.follow(child.pid, timeout, idle_timeout)
            finally:
                if not exited:
                    await _stop(marker, leader=child.pid)
                code = child.wait() if exited else child.poll()
            await self._adopt_background(child.pid)
            output.let_go()
        return Exit(
            code=-signal.SIGKILL if code is None else code,
            stdout=bytes(output.stdout),
            overflowed=output.overflowed,
            stderr=output.stderr,
            timed_out=not exited,
        )

    async def _adopt_background(self, group: int) -> None:
        try:
            os.killpg(group, 0)
        except (ProcessLookupError, PermissionError):
            return
        # Note who they are now: by the end of the run, the group's number could be a stranger's.
        with trio.CancelScope(shield=True):
            self._lingering += await trio.to_thread.run_sync(stopping.session_members, group)


@contextmanager
def readable_file(content: bytes) -> Iterator[int]:
    """A descriptor to hand to a process. Unlike with a pipe, it may read late or never."""
    if not content:
        yield subprocess.DEVNULL
        return
    with tempfile.TemporaryFile() as file:
        file.write(content)
        file.seek(0)
        yield file.fileno()


class _Output:
    """The reading ends of one process's pipes, and as much as is kept of what came through."""

    def __init__(self, keep: int, on_stdout: Listener | None, on_stderr: Listener | None) -> None:
        self.stdout = bytearray()
        self.overflowed = False
        self.stderr = b""
        self._keep = keep
        self._on_stdout = on_stdout
        self._on_stderr = on_stderr
        self._open: dict[int, Listener] = {}

    def pipe(self, listener: Listener, ours: ExitStack, theirs: ExitStack) -> int:
        reading, writing = os.pipe()
        ours.callback(os.close, reading)
        theirs.callback(os.close, writing)
        os.set_blocking(reading, False)
        self._open[reading] = listener
        return writing

    def hear_stdout(self, chunk: bytes) -> None:
        room = self._keep - len(self.stdout)
        self.stdout += chunk[:room]
        self.overflowed |= len(chunk) > room
        if self._on_stdout:
            self._on_stdout(chunk)

    def hear_stderr(self, chunk: bytes) -> None:
        self.stderr = (self.stderr + chunk)[-STDERR_TAIL_BYTES:]
        if self._on_stderr:
            self._on_stderr(chunk)

    async def follow(self, pid: int, timeout: float | None, idle_timeout: float | None) -> bool:
        """Read until the process exits. False if its time ran out first."""
        deadline = trio.current_time() + (math.inf if timeout is None else timeout)
        patience = math.inf if idle_timeout is None else idle_timeout
        exited = False
        with (
            selectors.DefaultSelector() as selector,
            platform.exit_descriptor(pid) as exit,
            trio.CancelScope() as limit,
        ):
            for descriptor in (exit, *self._open):
                selector.register(descriptor, selectors.EVENT_READ)
            while self._open or not exited:
                if not exited:
                    limit.deadline = min(deadline, trio.current_time() + patience)
                await trio.lowlevel.wait_readable(selector.fileno())
                for key, _ in selector.select(0):
                    if key.fd == exit:
                        exited = True
                        limit.relative_deadline = _LAST_WORDS_SECONDS
                    if key.fd == exit or not self._read(key.fd):
                        selector.unregister(key.fd)
        return exited

    def let_go(self) -> None:
        """Take what the process left in its pipes. What its children add later is not output."""
        for pipe in list(self._open):
            with suppress(BlockingIOError):
                for _ in range(_LARGEST_PIPE_BYTES // _CHUNK_BYTES + 1):
                    if not self._read(pipe):
                        break
            if pipe in self._open:
                trio.lowlevel.spawn_system_task(_discard, os.dup(pipe))

    def _read(self, pipe: int) -> bool:
        if chunk := os.read(pipe, _CHUNK_BYTES):
            self._open[pipe](chunk)
        else:
            del self._open[pipe]
        return bool(chunk)


async def _discard(pipe: int) -> None:
    """Keep a background process from blocking on a full pipe, or dying of a closed one."""
    async with trio.lowlevel.FdStream(pipe) as stream:
        async for _ in stream:
            pass


async def _stop(
    marker: str | None, known: Collection["Process"] = (), leader: int | None = None
) -> None:
    stop = partial(stopping.stop, marker=marker, known=known, leader=leader)
    # Its own limiter: a crowd of stubborn steps must not hold up the journal's threads.
    with trio.CancelScope(shield=True):
        await trio.to_thread.run_sync(stop, limiter=trio.CapacityLimiter(1))


def _cannot_start(program: str, error: OSError | ValueError) -> Invalid:
    if isinstance(error, ValueError):
        return Invalid(f"Can't start {program}: {error} in its arguments or environment")
    if error.errno == errno.E2BIG:
        return Invalid(f"Can't start {program}: its arguments and environment are too large")
    folder = f" {error.filename}:" if error.filename not in (None, program) else ""
    return Invalid(f"Can't start {program}:{folder} {error.strerror}")
