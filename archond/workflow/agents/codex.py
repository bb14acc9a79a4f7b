"""Codex, driven as `codex exec`."""

import re
import tomllib
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

import msgspec

from archond.config.files import from_data
from archond.config.settings import Settings
from archond.errors import ConfigError
from archond.model.base import Record
from archond.workflow.agents import strict_schema
from archond.workflow.agents.own_folder import OwnFolder
from archond.workflow.agents.provider import Agent, Invocation, OwnSandbox
from archond.workflow.agents.turn import AgentFailed, Reply
from archond.workflow.sandbox.network import HostPort

if TYPE_CHECKING:
    from archond.keeper.protocol import Exit

_TOOL_ITEMS = ("command_execution", "file_change", "mcp_tool_call", "web_search")

_BEFORE_MAX_EFFORT = re.compile(r"gpt-5(\.[0-5])?(-.*)?|o\d.*")
_WITH_MINIMAL_EFFORT = re.compile(r"gpt-5(-mini|-nano)?")
_HOSTS = ("api.openai.com", "chatgpt.com")
_LOCAL_PROVIDERS = {"ollama": "http://localhost:11434", "lmstudio": "http://localhost:1234"}
_OWN_FOLDER = OwnFolder(
    variable="CODEX_HOME",
    default=".codex",
    lent=("AGENTS.md", "rules"),
    login="auth.json",
    renew=("debug", "models"),
    keys=("CODEX_API_KEY",),
)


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
    own_folder = _OWN_FOLDER

    def __init__(self, call: Invocation) -> None:
        super().__init__(call)
        self._session: str | None = None
        self._ending: _Event | None = None

    @classmethod
    def variables(cls, name: str, operator: Settings, trusted: Mapping[str, str]) -> list[str]:
        provider = _model_provider(_settings_in(_OWN_FOLDER.real(trusted)))
        named = [provider.get("env_key"), *provider.get("env_http_headers", {}).values()]
        return ["CODEX_*", "OPENAI_*", *filter(None, named)]

    @classmethod
    def endpoints(cls, name: str, operator: Settings, trusted: Mapping[str, str]) -> list[HostPort]:
        settings = _settings_in(_OWN_FOLDER.real(trusted))
        urls = [
            _model_provider(settings).get("base_url"),
            *map(settings.get, ("openai_base_url", "chatgpt_base_url")),
            trusted.get("OPENAI_BASE_URL"),
            _LOCAL_PROVIDERS.get(settings.get("model_provider", "")),
            *(f"https://{host}" for host in _HOSTS),
        ]
        return [host for url in urls if url and (host := HostPort.of_url(url))]

    @classmethod
    def own_files(cls, state: Path, trusted: Mapping[str, str]) -> dict[str, bytes]:
        import tomlkit

        settings = _settings_in(_OWN_FOLDER.real(trusted))
        settings.pop("mcp_servers", None)
        return {"config.toml": tomlkit.dumps(settings).encode()}

    def arguments(self) -> list[str]:
        call, turn, options = self.call, self.call.turn, self.options
        overrides = {
            "approval_policy": "never",
            "model_reasoning_effort": self._effort(),
            "web_search": options.web_search_mode,
            **dict(self._servers()),
        }
        arguments = ["exec", "--json", "--skip-git-repo-check", *self._only_what_is_declared()]
        if call.own_sandbox:
            arguments += _confined_to(call.own_sandbox)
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

    def _effort(self) -> str | None:
        """The nearest that the model takes."""
        effort = self.options.effort
        configured = _settings_in(_OWN_FOLDER.real(self.call.trusted)).get("model", "")
        model = self.options.model or configured
        if effort in ("max", "ultra", "persistent") and _BEFORE_MAX_EFFORT.fullmatch(model):
            return "xhigh"
        if effort == "minimal" and not _WITH_MINIMAL_EFFORT.fullmatch(model):
            return "low"
        return effort

    def _only_what_is_declared(self) -> list[str]:
        """It has no switch for the servers of its own files, so each is turned off by name."""
        call = self.call
        folders = [each / ".codex" for each in (call.working, *call.working.parents)]
        others = {
            # An entry must have the one or the other, even if it is off.
            name: 'url="http://off.invalid"' if "url" in server else 'command="off"'
            for folder in (_OWN_FOLDER.real(call.trusted), *folders)
            for name, server in _servers_in(folder).items()
            if name not in call.servers
        }
        off = ",".join(f"{_quoted(name)}={{enabled=false,{kind}}}" for name, kind in others.items())
        return [
            f"--config=mcp_servers={{{off}}}",
            "--config=skills.include_instructions=false",
            "--config=features.apps=false",
        ]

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


def _confined_to(own_sandbox: OwnSandbox) -> list[str]:
    """A profile of permissions. Its network is on or off, with nothing between."""
    access, network = own_sandbox
    rules = {":root": "read", ":tmpdir": "write"}
    rules |= {str(path): "write" for path in access.all_writable()}
    rules |= {str(path): "read" for path in access.guarded() if path.exists()}
    rules |= {str(path): "deny" for path in access.hidden_exactly() if path.exists()}
    files = ",".join(f'{_quoted(path)}="{rule}"' for path, rule in rules.items())
    is_open = "false" if network else "true"
    return [
        '--config=default_permissions="archon"',
        f"--config=permissions.archon={{filesystem={{{files}}},network={{enabled={is_open}}}}}",
    ]


def _quoted(text: str) -> str:
    return msgspec.json.encode(text).decode()


def _settings_in(folder: Path) -> dict[str, Any]:
    path = folder / "config.toml"
    try:
        return tomllib.loads(path.read_text("utf-8-sig")) if path.is_file() else {}
    except ValueError as error:
        raise ConfigError(f"{path} is not TOML: {error}") from error


def _servers_in(folder: Path) -> dict[str, dict[str, Any]]:
    written, where = _settings_in(folder).get("mcp_servers", {}), f"{folder}/config.toml"
    return from_data(written, dict[str, dict[str, Any]], where=where)


def _model_provider(settings: dict[str, Any]) -> dict[str, Any]:
    return dict(settings.get("model_providers", {}).get(settings.get("model_provider"), {}))
