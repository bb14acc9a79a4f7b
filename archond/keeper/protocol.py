"""What a client and its keeper say to each other: MessagePack, each message after its length.

Paths, arguments and variables are bytes, since they need not be text.
"""

import signal
from collections.abc import Iterator
from typing import Generic, Literal, TypeVar

import msgspec

from archond.clock import Timestamp
from archond.model.log_row import Row
from archond.model.masking.forms import Secret

VERSION = 1
"""Of the messages, and of the records that hold some of them."""

GREETING = b"archond keeper %4d\n" % VERSION
"""A keeper's first words on a connection, which are the same length in every version."""
READ_BYTES = 64 * 1024
"""From a socket at once. A larger buffer would be mapped and unmapped for each read."""

M = TypeVar("M")

Finality = Literal["final", "resumable", "paused"]
"""Whether another execution of the run may follow."""


class Message(msgspec.Struct, frozen=True, tag=True, omit_defaults=True):
    pass


class Open(Message, frozen=True):
    """Begin an execution, or take it over. Only one that adopts attempts is answered."""

    execution: str
    run_id: str
    log: bytes | None = None
    artifacts: bytes | None = None
    """A folder to make, which goes again at the finish if it is still empty."""
    folders: list[bytes] = []
    recorded: bool = False
    """Whether another daemon may take it over."""
    adopts: list[str] = []
    """The attempts that the journal has as running."""


class WriteRow(Message, frozen=True):
    execution: str
    row: Row
    key: str
    """A daemon that takes over repeats what was not yet committed. Each key is written once."""
    is_repeat: bool = False
    """Whether it was most likely written. Without a record that says otherwise, it is dropped."""


class Mask(Message, frozen=True):
    """Add to the secrets that the log, and the programs that start from now on, must not show."""

    execution: str
    secrets: list[Secret]


class Spawn(Message, frozen=True):
    """Run a program. Asking twice for one `id` starts it once, and gives the same `Exit`."""

    execution: str
    id: str
    argv: list[bytes]
    cwd: bytes
    env: dict[bytes, bytes]
    stdin: bytes = b""
    files: dict[int, bytes] = {}
    """Contents to hand over as open files. Each one's descriptor replaces that argument."""
    timeout: float | None = None
    idle_timeout: float | None = None
    run_timeout: float | None = None
    """What is left of the run's own time. When that is up, all of the run's processes stop."""
    keep: int = 0
    """How much of its output comes back in the `Exit`."""
    spool: bytes | None = None
    """The file that takes all of an output that is longer than `keep`, up to `spool_limit`."""
    spool_limit: int = 0
    stops_when_full: bool = False
    """Whether printing more than `keep` ends it."""
    followed: bool = False
    """Whether to say each time that the spool has grown."""
    logged_as: str | None = None
    """The step under whose name what it prints goes to the log."""
    stdout_as: str = "stdout"
    """The type of the rows that its standard output becomes there."""
    prints_data: bool = False
    """Whether its standard output is not for people, and so no part of its last words."""
    is_attempt: bool = False
    """Otherwise it is safe to repeat, as git's commands are, and it ends with its client."""
    leaves_background: bool = False
    """Whether all that it leaves in the background may outlive the execution."""


class Stop(Message, frozen=True):
    execution: str
    id: str


class Finish(Message, frozen=True):
    """Stop what the steps left behind, write the log's last row, and answer."""

    execution: str
    stop_all: bool
    """Also what was meant to live on, and running attempts, which are otherwise waited for."""
    last_row: Row | None = None
    ending: Finality = "final"
    """The artifacts' folder stays at a pause, when a person may want to put something there."""


class Release(Message, frozen=True):
    """The ending is committed, so nobody will ask about the execution again."""

    execution: str


class Opened(Message, frozen=True):
    id: str
    busy: bool = False
    """Another build's keeper is still at work on it. Ask again."""
    lost: str | None = None
    """Why an attempt's fate can't be known."""
    started: list[str] = []


class Grew(Message, frozen=True):
    id: str


class Exit(Message, frozen=True):
    id: str
    code: int
    """Negative for a signal."""
    stdout: bytes = b""
    size: int = 0
    """Of all that it printed there."""
    ends_line: bool = False
    secrets: list[Secret] = []
    """Those in `stdout`. A daemon that takes over may no longer find them in their files."""
    last_words: str = ""
    """The end of what it printed, masked."""
    timed_out: bool = False
    run_timed_out: bool = False
    problem: str | None = None
    """Why it could not start, or could not go on."""
    spool_problem: str | None = None
    """Why only `stdout` is left of its output. That stops a program only if it is `followed`."""
    session: int | None = None
    """Set if it left processes in the background that are to end with the execution."""
    used_nohup: bool = False
    ended_at: Timestamp | None = None

    @property
    def ok(self) -> bool:
        return self.code == 0 and not self.timed_out

    @property
    def overflowed(self) -> bool:
        return self.size > len(self.stdout)

    @property
    def reason(self) -> str:
        """What happened, to follow the name of what ran."""
        names = {-each.value: each.name for each in signal.Signals}
        killed = f"was killed by {names.get(self.code, f'signal {-self.code}')}"
        what = killed if self.code < 0 else f"exited with code {self.code}"
        return self.with_last_words("timed out" if self.timed_out else what)

    def with_last_words(self, what: str) -> str:
        return f"{what}: {self.last_words}" if self.last_words else what


class Finished(Message, frozen=True):
    id: str
    problems: list[str] = []
    """What could not be written or stopped, for the daemon's own log."""


Request = Open | WriteRow | Mask | Spawn | Stop | Finish | Release
Answer = Opened | Grew | Exit | Finished


def frame(message: Message) -> bytes:
    body = msgspec.msgpack.encode(message)
    return len(body).to_bytes(4) + body


class Unframer(Generic[M]):
    """Cuts a stream of bytes into messages."""

    def __init__(self, decoder: msgspec.msgpack.Decoder[M]) -> None:
        self._decoder = decoder
        self._buffer = bytearray()

    def feed(self, data: bytes) -> Iterator[M]:
        buffer = self._buffer
        buffer += data
        while len(buffer) >= (end := 4 + int.from_bytes(buffer[:4])):
            message = self._decoder.decode(buffer[4:end])
            del buffer[:end]
            yield message
