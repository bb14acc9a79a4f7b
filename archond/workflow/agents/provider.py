"""The interface between the driver and each agent's program."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, ClassVar, NamedTuple, TypeVar

import msgspec

from archond.config.settings import Settings
from archond.model.base import Record
from archond.workflow.agents.mcp_servers import Server
from archond.workflow.agents.own_folder import OwnFolder
from archond.workflow.agents.turn import AgentFailed, Reply, Say, Turn
from archond.workflow.language.agent_options import AgentOptions
from archond.workflow.language.problems import Level
from archond.workflow.sandbox.access import Access
from archond.workflow.sandbox.network import HostPort, Network

if TYPE_CHECKING:
    from archond.keeper.protocol import Exit

E = TypeVar("E")

MAX_REPLY_BYTES = 16 * 1024 * 1024
_MAX_EVENT_BYTES = 2 * MAX_REPLY_BYTES
_TOOL_SUMMARY_LENGTH = 300


class Objection(Record, frozen=True):
    level: Level
    field: str
    message: str
    hint: str | None = None


class OwnSandbox(NamedTuple):
    """What a program that has to confine itself should allow its commands."""

    access: Access
    network: Network | None


@dataclass(frozen=True)
class Invocation:
    """What a provider is given for one turn."""

    turn: Turn
    """With its options resolved."""
    settings: Settings
    env: dict[str, str]
    """The program's environment, which the provider may add to."""
    trusted: Mapping[str, str]
    """The operator's variables, without the repository's."""
    servers: dict[str, Server]
    working: Path
    scratch: Path
    say: Say
    own_sandbox: OwnSandbox | None = None

    def file(self, name: str, content: object) -> str:
        """Hand over text or JSON in a file: a command line is short, and anyone can read it."""
        path = self.scratch / name
        if not path.exists():  # Or the turn was taken over, and may be reading it.
            path.write_bytes(
                content.encode() if isinstance(content, str) else msgspec.json.encode(content)
            )
        return str(path)


class Agent(ABC):
    """One kind of program. An instance follows one turn, from its command line to its reply."""

    honours: ClassVar[frozenset[str]] = frozenset()
    """The keys of `AgentOptions` that it can act on, beside the model."""
    own_folder: ClassVar[OwnFolder | None] = None
    has_sandbox: ClassVar[bool] = False
    prints_text: ClassVar[bool] = False
    """Whether it prints its reply as it is. The keeper then logs that, as it does a step's."""

    def __init__(self, call: Invocation) -> None:
        self.call = call
        self.options = call.turn.options
        self.said: list[str] = []
        self._said_bytes = 0
        self._partial = bytearray()

    @classmethod
    def objections(cls, options: AgentOptions, *, own_sandbox: bool) -> Iterator[Objection]:
        """What is wrong with keys that it does honour."""
        yield from ()

    @classmethod
    @abstractmethod
    def variables(cls, name: str, operator: Settings, trusted: Mapping[str, str]) -> list[str]:
        """The names of its key and its settings, with `*` for anything. Blocking."""

    @classmethod
    @abstractmethod
    def endpoints(cls, name: str, operator: Settings, trusted: Mapping[str, str]) -> list[HostPort]:
        """The hosts that it can't work without. Blocking."""

    @classmethod
    def own_files(cls, state: Path, trusted: Mapping[str, str]) -> dict[str, bytes]:
        """What to write in its folder in the sandbox: settings, without others' secrets."""
        return {}

    @abstractmethod
    def arguments(self) -> list[str]: ...

    def prompt(self) -> str:
        """What goes to its stdin."""
        system = self.options.system_prompt
        return f"{system}\n\n{self.call.turn.prompt}" if system else self.call.turn.prompt

    @abstractmethod
    def hear(self, chunk: bytes) -> None:
        """Take the next piece of its stdout."""

    @abstractmethod
    def reply(self, exit: "Exit") -> Reply:
        """The outcome, or `AgentFailed`."""

    def events(self, chunk: bytes, kind: type[E]) -> Iterator[E]:
        """The lines of JSON that `chunk` completes. Those of another shape are not for us."""
        *ends, rest = chunk.split(b"\n")
        for end in ends:
            line, self._partial = self._partial + end, bytearray()
            try:
                yield msgspec.json.decode(line, type=kind)
            except (msgspec.DecodeError, UnicodeError, RecursionError):
                continue
        self._partial += rest
        if len(self._partial) > _MAX_EVENT_BYTES:
            raise AgentFailed(f"The agent sent an event over {_MAX_EVENT_BYTES >> 20} MiB", "fatal")

    def say(self, text: str) -> None:
        self._said_bytes += len(text.encode())
        if self._said_bytes > MAX_REPLY_BYTES:
            raise AgentFailed(f"The agent's reply is over {MAX_REPLY_BYTES >> 20} MiB", "fatal")
        self.said.append(text)
        if not self.prints_text:
            self.call.say("assistant", text)

    def use_tool(self, summary: str) -> None:
        long = len(summary) > _TOOL_SUMMARY_LENGTH
        self.call.say("tool", f"{summary[:_TOOL_SUMMARY_LENGTH]}…" if long else summary)
