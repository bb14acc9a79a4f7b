"""Codex, driven as `codex exec`."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

import msgspec

from archond.model.base import Record
from archond.workflow.agents import strict_schema
from archond.workflow.agents.provider import Agent, Invocation
from archond.workflow.agents.turn import AgentFailed, Reply
from archond.workflow.sandbox.access import OwnFolder

if TYPE_CHECKING:
    from archond.keeper.protocol import Exit

_TOOL_ITEMS = ("command_execution", "file_change", "mcp_tool_call", "web_search")


class _Item(Record, frozen=True):
    type: str = ""
    text: str = ""
    command: str = ""
    tool: str = ""
    query: str = ""


class _Problem(Record, frozen=True):
    message: str = ""


class _Event(Record, frozen=True):
    type: str
    thread_id: str | None = None
    item: _Item = _Item()
    error: _Problem = _Problem()


class Codex(Agent):
    honours = frozenset({"effort", "mcp", "systemPrompt", "webSearchMode"})
    has_sandbox = True
    own_folder = OwnFolder(
        variable="CODEX_HOME",
        default=".codex",
        login="auth.json",
        lent=("config.toml", "AGENTS.md", "rules"),
    )

    def __init__(self, call: Invocation) -> None:
        super().__init__(call)
        self._session: str | None = None
        self._ending: _Event | None = None

    def arguments(self) -> list[str]:
        call, turn, options = self.call, self.call.turn, self.options
        overrides = {
            "approval_policy": "never",
            "model_reasoning_effort": "xhigh" if options.effort == "max" else options.effort,
            "web_search": options.web_search_mode,
            **dict(self._servers()),
        }
        arguments = ["exec", "--json", "--skip-git-repo-check"]
        if call.own_sandbox:
            arguments += ["--sandbox=workspace-write"]
            arguments += [f"--add-dir={path}" for path in call.own_sandbox.all_writable()]
        else:
            arguments += ["--sandbox=danger-full-access"]
        # The JSON of a string, or of a list of them, is also its TOML.
        arguments += [
            f"--config={key}={msgspec.json.encode(value).decode()}"
            for key, value in overrides.items()
            if value
        ]
        if options.model:
            arguments.append(f"--model={options.model}")
        if turn.schema is not None:
            schema = call.file("schema.json", strict_schema.tighten(turn.schema))
            arguments.append(f"--output-schema={schema}")
        return [*arguments, *(["fork", "--", turn.session] if turn.session else []), "-"]

    def hear(self, chunk: bytes) -> None:
        for event in self.events(chunk, _Event):
            item = event.item
            if event.type == "thread.started":
                self._session = event.thread_id
            elif event.type in ("turn.completed", "turn.failed"):
                self._ending = event
            elif event.type == "item.completed" and item.type == "agent_message":
                self.say(item.text)
            elif event.type == "item.completed" and item.type in _TOOL_ITEMS:
                self.use_tool(f"{item.type} {item.command or item.tool or item.query}".strip())

    def reply(self, exit: "Exit") -> Reply:
        if self._ending is None:
            raise AgentFailed(f"codex gave no result, and {exit.reason}")
        if self._ending.type == "turn.failed":
            raise AgentFailed(f"codex failed: {self._ending.error.message}")
        if self.call.turn.schema is None or not self.said:
            return Reply("\n\n".join(self.said), self._session)
        return Reply(strict_schema.loosen(self.said[-1], self.call.turn.schema), self._session)

    def _servers(self) -> Iterator[tuple[str, object]]:
        """Values go by environment where they can, since they are often tokens."""
        env = self.call.env
        for number, (name, server) in enumerate(self.call.servers.items()):
            at = f"mcp_servers.{name}"
            yield f"{at}.required", True
            yield f"{at}.command", server.command
            yield f"{at}.args", server.args
            yield f"{at}.url", server.url
            passed = [
                key for key, value in server.env.items() if env.setdefault(key, value) == value
            ]
            yield f"{at}.env_vars", passed
            yield from ((f"{at}.env.{key}", server.env[key]) for key in server.env.keys() - passed)
            for position, (header, value) in enumerate(server.headers.items()):
                env[variable := f"ARCHON_MCP_{number}_{position}_SECRET"] = value
                yield f"{at}.env_http_headers.{header}", variable
