"""The daemon's end of a chat plugin: its process, its environment, and its faults."""

import os
import re
import signal
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping, Sequence
from contextlib import asynccontextmanager, suppress
from pathlib import Path
from subprocess import PIPE

import trio

from archond.config.chat_platforms import APPRISE, CHAT_TOKENS
from archond.config.console import console_address
from archond.config.environment import without_credentials
from archond.config.home import Home
from archond.config.masked_values import secrets_among
from archond.config.settings import read_settings
from archond.config.variables import read_env_file
from archond.errors import ArchonError, Invalid
from archond.log import log
from archond.model.alert_wording import shortened
from archond.model.base import Record
from archond.model.masking.masker import NO_SECRETS, MaskedStream
from archond.model.notice import Alert, Notice
from archond.notices import protocol
from archond.notices.errors import Undelivered
from archond.notices.plugins import PluginProgram, find_plugin
from archond.notices.protocol import ActionResult, Descriptor, Empty, Method, P, R, RunAction
from archond.notices.rpc import REPLY_SECONDS, Peer
from archond.notices.wording import clipped

GRACE_SECONDS = 10


class Setup(Record, frozen=True):
    """All that a plugin's process starts from. When it changes, the process is replaced."""

    plugin: PluginProgram
    environment: dict[str, str]


def plugin_setup(home: Home, platform: str) -> Setup:
    plugin = find_plugin(home, platform)
    variables = read_env_file(home.dotenv) | dict(os.environ)
    settings = read_settings(home)
    tokens = settings.apprise_variables if platform == APPRISE else CHAT_TOKENS.get(platform, ())
    own = {name: variables[name] for name in tokens if name in variables}
    console = settings.public_url or f"http://127.0.0.1:{console_address(home)[1]}"
    told = {
        "ARCHON_HOME": str(home.path),
        "ARCHON_HOME_ID": home.id,
        "ARCHON_CONSOLE_URL": f"{console}/",
    }
    return Setup(plugin, without_credentials(home, variables) | own | told)


class PluginProcess:
    """A plugin's process. Whatever it says is passed on with its secrets taken out."""

    def __init__(
        self, process: trio.Process, environment: Mapping[str, str], reply_seconds: float
    ) -> None:
        assert process.stdio is not None
        self.peer = Peer(process.stdio, reply_seconds)
        self._process = process
        self._environment = environment
        hooks = frozenset(
            name for name in environment if "WEBHOOK" in name and "ARCHON" not in name
        )
        self._masker = NO_SECRETS.including(secrets_among(environment, hooks))
        self._last_words = ""
        self._ended = trio.Event()
        self._takes_long_reports = False
        self.deafness: str | None = None
        """Why presses don't reach it, by its own word."""
        self.hearing_changed = trio.Event()

    async def call(self, method: Method[P, R], params: P) -> R:
        try:
            return await self.peer.call(method, params)
        except Undelivered as error:
            reason = await self.fault() if self.peer.closed else self._redacted(str(error))
            raise Undelivered(
                reason,
                retryable=error.retryable,
                retry_after=error.retry_after,
                reached_some=error.reached_some,
            ) from None

    async def start(
        self, expected: Descriptor, on_action: Callable[[RunAction], Awaitable[ActionResult]]
    ) -> None:
        if await self.call(protocol.INITIALIZE, Empty()) != expected:
            raise Undelivered(
                "The plugin no longer matches its install receipt",
                hint="install it again",
                retryable=False,
            )
        self._takes_long_reports = expected.takes_long_reports
        self.peer.handle(protocol.RUN_ACTION, on_action)
        self.peer.handle(protocol.HEARING, self._note_hearing)
        self.peer.handle(protocol.INBOUND, _decline_conversation)
        await self.call(protocol.START, Empty())

    async def _note_hearing(self, hearing: protocol.Hearing) -> Empty:
        problem = hearing.problem
        self.deafness = problem and f"Its buttons don't work. {self._redacted(problem)}"
        self.hearing_changed.set()
        self.hearing_changed = trio.Event()
        return Empty()

    async def deliver(
        self, destination: str, notice: Notice, conversation: str | None
    ) -> str | None:
        """Send a notice, and give the conversation that it opened, if any."""
        if not isinstance(notice, Alert):
            post = protocol.Post(destination, notice, conversation)
            return (await self.call(protocol.POST, post)).conversation_id
        link = self._environment["ARCHON_CONSOLE_URL"] + notice.path
        is_cut = notice.kind == "report" and not self._takes_long_reports
        detail = shortened(notice.detail) if is_cut else notice.detail
        text = "\n".join(filter(None, (notice.title, detail, link)))
        about = {"alert": notice.kind, "url": link}
        await self.call(protocol.SEND, protocol.Text(destination, text, about))
        return None

    async def fault(self) -> str:
        """Wait until the plugin can no longer be used, and say why."""
        await self._ended.wait()
        code = self._process.returncode
        if code is None:
            ending = "closed its output"
        else:
            ending = f"exited with code {code}" if code >= 0 else f"was killed by signal {-code}"
        said = f": {self._last_words}" if self._last_words else ""
        return f"The plugin {self.peer.fault or ending + said}"

    async def converse(self) -> None:
        async with trio.open_nursery() as nursery:
            nursery.start_soon(self._relay_stderr)
            await self.peer.run()
            # One that is exiting gets a moment to say why.
            nursery.cancel_scope.relative_deadline = 0 if self.peer.fault else 1
            await self._process.wait()
        self._ended.set()

    async def _relay_stderr(self) -> None:
        assert self._process.stderr is not None
        stream = MaskedStream(self._masker)
        async for chunk in self._process.stderr:
            text = self._redacted(stream.feed(bytes(chunk)).decode(errors="replace"), last=2000)
            lines = [line for line in text.splitlines() if re.search(r"\w", line)]
            self._last_words = lines[-1].strip(" |")[:300] if lines else self._last_words
            log.warning("plugin_stderr", pid=self._process.pid, text=text)
            # A plugin that babbles is slowed down, and can't flood the log.
            await trio.sleep(0.1)

    def _redacted(self, text: str, last: int = 1000) -> str:
        return clipped(self._masker.mask_text(text).strip()[-last:], 2 * last)


@asynccontextmanager
async def open_plugin(
    argv: Sequence[str], environment: Mapping[str, str], reply_seconds: float = REPLY_SECONDS
) -> AsyncIterator[PluginProcess]:
    """Run a plugin for the length of a block, and leave none of its processes behind."""
    try:
        process = await trio.lowlevel.open_process(
            argv, stdin=PIPE, stdout=PIPE, stderr=PIPE, env=environment, start_new_session=True
        )
    except OSError as error:
        raise Undelivered(f"Can't run {argv[0]}: {error.strerror}") from error
    connection = PluginProcess(process, environment, reply_seconds)
    refusal = None
    try:
        async with trio.open_nursery() as nursery:
            nursery.start_soon(connection.converse)
            try:
                yield connection
            except ArchonError as error:
                # Raised outside the nursery, which would wrap it in a group.
                refusal = error
            nursery.cancel_scope.cancel()
    finally:
        await _stop(process, 0 if connection.peer.fault else GRACE_SECONDS)
    if refusal is not None:
        raise refusal


async def _stop(process: trio.Process, grace: float) -> None:
    assert process.stdio is not None and process.stderr is not None
    with trio.CancelScope(shield=True):
        await process.stdio.send_eof()
        with trio.move_on_after(grace):
            await process.wait()
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(process.pid, signal.SIGKILL)
        await process.wait()
        await process.stdio.aclose()
        await process.stderr.aclose()


async def describe(home: Home, executable: Path) -> Descriptor:
    """Ask a program what plugin it is. It is not started, so it needs no token."""
    try:
        async with open_plugin([str(executable)], without_credentials(home, os.environ)) as plugin:
            return await plugin.call(protocol.INITIALIZE, Empty())
    except Undelivered as error:
        raise Invalid(f"{executable.name} does not speak archon-chat/1. {error}") from error


async def _decline_conversation(_: Empty) -> ActionResult:
    """Archon's plugins also pass on ordinary chat, for an assistant that archond does not have."""
    return protocol.NOT_ALLOWED
