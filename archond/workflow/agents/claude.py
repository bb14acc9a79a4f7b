"""Claude Code, driven as `claude -p`."""

import json
import os
import shlex
from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

import msgspec
from msgspec import Raw

from archond.config.settings import Settings
from archond.model.base import Record, View
from archond.workflow.agents.own_folder import OwnFolder
from archond.workflow.agents.provider import Agent, Invocation, Objection, OwnSandbox
from archond.workflow.agents.turn import AgentFailed, Reply, TurnFailure
from archond.workflow.language.agent_options import AGENT_KEYS, AgentOptions, Thinking
from archond.workflow.sandbox.network import HostPort
from archond.workflow.sandbox.private_home import user_home

if TYPE_CHECKING:
    from archond.keeper.protocol import Exit

_EFFORTS = {"minimal": "low", "ultra": "max", "persistent": "max"}

_CLOUDS = {
    "CLAUDE_CODE_USE_BEDROCK": ("AWS_*", "*.amazonaws.com"),
    "CLAUDE_CODE_USE_VERTEX": ("GOOGLE_* GCLOUD_* CLOUD_ML_REGION VERTEX_*", "*.googleapis.com"),
    "CLAUDE_CODE_USE_FOUNDRY": ("AZURE_*", "*.services.ai.azure.com"),
}
"""The variable that has it use a cloud, with that cloud's variables and hosts."""
_VARIABLES = (
    *("ANTHROPIC_*", "CLAUDE_*", "DISABLE_*", "MAX_*_TOKENS", "API_TIMEOUT_MS"),
    *("BASH_*_TIMEOUT_MS", "BASH_MAX_OUTPUT_LENGTH", "MCP_TIMEOUT", "MCP_TOOL_TIMEOUT"),
)
_OWN_FOLDER = OwnFolder(
    variable="CLAUDE_CONFIG_DIR",
    default=".claude",
    lent=("settings.json", "CLAUDE.md", "agents", "commands", "plugins", "rules", "skills"),
    login=".credentials.json",
    renew=("--print", "--safe-mode", "--no-session-persistence", "--tools=", "/usage"),
    keys=("ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN", "CLAUDE_CODE_OAUTH_TOKEN", *_CLOUDS),
    read_by_commands=("shell-snapshots", "skills"),
)


class _Block(Record, frozen=True):
    type: str
    text: str = ""
    name: str = ""
    input: Raw = Raw()


class _Message(Record, frozen=True):
    content: list[_Block] = []


class _Event(Record, frozen=True):
    type: str
    subtype: str = ""
    message: _Message = _Message()
    parent_tool_use_id: str | None = None
    session_id: str = ""
    is_error: bool = False
    result: str | None = None
    errors: list[str] = []
    structured_output: Raw = Raw()
    total_cost_usd: float = 0


class _SandboxRules(View, frozen=True):
    allowed_domains: list[str] = []
    allow_unix_sockets: list[str] = []
    allow_all_unix_sockets: bool = False
    allow_local_binding: bool = False
    allow_write: list[str] = []
    deny_write: list[str] = []
    deny_read: list[str] = []


class _Sandbox(View, frozen=True):
    """Checked here, because Claude Code ignores settings of the wrong shape without a word."""

    enabled: bool = True
    auto_allow_bash_if_sandboxed: bool = True
    allow_unsandboxed_commands: bool = True
    excluded_commands: list[str] = []
    network: _SandboxRules = _SandboxRules()
    filesystem: _SandboxRules = _SandboxRules()


class Claude(Agent):
    honours = AGENT_KEYS
    has_sandbox = True
    own_folder = _OWN_FOLDER

    def __init__(self, call: Invocation) -> None:
        super().__init__(call)
        self._result: _Event | None = None
        # It reports a whole conversation's cost, so our sessions carry what was spent before.
        self._session, _, spent = (call.turn.session or "").partition("$")
        self._spent_usd = float(spent or 0)

    @classmethod
    def objections(cls, options: AgentOptions, *, own_sandbox: bool) -> Iterator[Objection]:
        for tool in options.allowed_tools or ():
            if not tool.isidentifier() or tool.startswith("mcp__") or tool == "default":
                yield Objection(
                    "refusal",
                    "allowed_tools",
                    f"claude can be limited to whole built-in tools only, not to {tool!r}",
                    "put patterns in denied_tools; the mcp file's tools are always allowed",
                )
        try:
            msgspec.convert(options.sandbox or {}, _Sandbox)
        except msgspec.ValidationError as error:
            yield Objection("error", "sandbox", str(error))
        if own_sandbox and "sandbox" in options.limits():
            yield Objection("refusal", "sandbox", "claude's sandbox is in use to confine it here")

    @classmethod
    def variables(cls, name: str, operator: Settings, trusted: Mapping[str, str]) -> list[str]:
        env = _with_own_settings(trusted)
        clouds = [names for switch, (names, _) in _CLOUDS.items() if env.get(switch)]
        return [*_VARIABLES, *" ".join(clouds).split()]

    @classmethod
    def endpoints(cls, name: str, operator: Settings, trusted: Mapping[str, str]) -> list[HostPort]:
        env = {"ANTHROPIC_BASE_URL": "https://api.anthropic.com"} | _with_own_settings(trusted)
        urls = [
            url for key, url in env.items() if key.startswith("ANTHROPIC_") and "BASE_URL" in key
        ]
        clouds = [HostPort(hosts, 443) for switch, (_, hosts) in _CLOUDS.items() if env.get(switch)]
        return [*filter(None, map(HostPort.of_url, urls)), *clouds]

    @classmethod
    def own_files(cls, state: Path, trusted: Mapping[str, str]) -> dict[str, bytes]:
        if os.path.lexists(state / ".claude.json"):
            return {}
        beside = Path(trusted.get(_OWN_FOLDER.variable) or user_home(trusted))
        saved = _object_in(beside / ".claude.json")
        kept = {key: value for key, value in saved.items() if key not in ("mcpServers", "projects")}
        return {".claude.json": msgspec.json.encode(kept)}

    def prompt(self) -> str:
        """Only the first message of a stream can say which skills there are."""
        if not self.options.skills:
            return self.call.turn.prompt
        start = {"subtype": "initialize", "skills": self.options.skills}
        messages = [
            {"type": "control_request", "request_id": "start", "request": start},
            {"type": "user", "message": {"role": "user", "content": self.call.turn.prompt}},
        ]
        return "".join(f"{json.dumps(message)}\n" for message in messages)

    def arguments(self) -> list[str]:
        call, turn, options = self.call, self.call.turn, self.options
        budgets = [most for most in (options.max_budget_usd, turn.max_cost_usd) if most is not None]
        sources = options.setting_sources
        if call.own_sandbox:
            # The repository's own settings could switch the sandbox off.
            sources = ["user"] if sources is None or "user" in sources else []
        denied = [*(options.denied_tools or ()), *([] if options.skills else ["Skill"])]
        if options.web_search_mode == "disabled":
            denied.append("WebSearch")
        valued = {
            "input-format": "stream-json" if options.skills else None,
            "output-format": "stream-json",
            "permission-mode": "acceptEdits" if call.own_sandbox else "bypassPermissions",
            "settings": call.file("settings.json", self._settings()),
            "setting-sources": None if sources is None else ",".join(sources),
            "model": options.model,
            "fallback-model": options.fallback_model,
            "effort": options.effort and _EFFORTS.get(options.effort, options.effort),
            "max-budget-usd": f"{min(budgets):f}" if budgets else None,
            "tools": self._tools(),
            "resume": self._session or None,
            "json-schema": None
            if turn.schema is None
            else msgspec.json.encode(turn.schema).decode(),
            "agents": call.file("agents.json", options.agents) if options.agents else None,
            "mcp-config": call.file("mcp.json", {"mcpServers": call.servers}),
        }
        if options.system_prompt:
            valued["system-prompt-file"] = call.file("system.md", options.system_prompt)
            # A conversation otherwise keeps the system prompt that it began with.
            valued["system-prompt-snapshot"] = "off"
        self._set_thinking()
        if os.geteuid() == 0 and not call.own_sandbox:
            call.env["IS_SANDBOX"] = "1"  # As root it otherwise refuses to work unattended.
        folders = call.own_sandbox.access.all_writable() if call.own_sandbox else []
        return [
            "--print",
            "--verbose",
            "--strict-mcp-config",
            # With `=`, a value can't be taken for a flag.
            *(f"--{flag}={value}" for flag, value in valued.items() if value is not None),
            *(f"--disallowedTools={tool}" for tool in denied),
            *(f"--betas={beta}" for beta in options.betas or ()),
            *(f"--add-dir={path}" for path in folders),
            *(["--fork-session"] if turn.session else []),
        ]

    def hear(self, chunk: bytes) -> None:
        for event in self.events(chunk, _Event):
            if event.type == "result":
                self._result = event
            elif event.type == "assistant" and event.parent_tool_use_id is None:
                for block in event.message.content:
                    if block.type == "text":
                        self.say(block.text)
                    elif block.type == "tool_use":
                        self.use_tool(f"{block.name} {bytes(block.input).decode(errors='replace')}")

    def reply(self, exit: "Exit") -> Reply:
        result = self._result
        if result is None:
            raise AgentFailed(f"claude gave no result, and {exit.reason}")
        cost = max(0.0, round(result.total_cost_usd - self._spent_usd, 9))
        session = f"{result.session_id}${result.total_cost_usd}"
        if result.is_error:
            kind: TurnFailure | None = "fatal" if "budget" in result.subtype else None
            why = result.result or "; ".join(result.errors) or result.subtype
            raise AgentFailed(f"claude failed: {why}", kind, cost)
        if self.call.turn.schema is None:
            return Reply("\n\n".join(self.said), session, cost)
        if not result.structured_output:
            raise AgentFailed("claude gave no structured output", "unknown", cost)
        return Reply(bytes(result.structured_output).decode(), session, cost)

    def _tools(self) -> str | None:
        if self.options.allowed_tools is None:
            return None
        return ",".join([*self.options.allowed_tools, *(["Skill"] if self.options.skills else [])])

    def _set_thinking(self) -> None:
        match self.options.thinking:
            case "disabled" | Thinking(type="disabled"):
                self.call.env["MAX_THINKING_TOKENS"] = "0"
            case Thinking(budget_tokens=int(tokens)):
                self.call.env["MAX_THINKING_TOKENS"] = str(tokens)

    def _settings(self) -> dict[str, Any]:
        settings: dict[str, Any] = {}
        if self.options.hooks:
            settings |= {"hooks": self._hooks(), "disableAllHooks": False}
        if self.options.sandbox:
            settings["sandbox"] = {
                "enabled": True,
                **self.options.sandbox,
                "failIfUnavailable": True,
            }
        if self.call.own_sandbox:
            settings |= _confined_to(self.call.own_sandbox)
        return settings

    def _hooks(self) -> dict[str, list[object]]:
        hooks: dict[str, list[object]] = {}
        for event, answers in (self.options.hooks or {}).items():
            for number, hook in enumerate(answers):
                answer = self.call.file(f"{event}-{number}.json", hook.response)
                command = f"/bin/cat {shlex.quote(answer)}"
                action = {"type": "command", "command": command, "timeout": hook.timeout}
                hooks.setdefault(event, []).append({"matcher": hook.matcher, "hooks": [action]})
        return hooks


def _object_in(path: Path) -> dict[str, Any]:
    """Claude Code too passes over a file that is broken."""
    with suppress(FileNotFoundError, msgspec.DecodeError):
        return msgspec.json.decode(path.read_bytes(), type=dict[str, Any])
    return {}


def _with_own_settings(trusted: Mapping[str, str]) -> dict[str, str]:
    env = _object_in(_OWN_FOLDER.real(trusted) / "settings.json").get("env")
    return {**trusted, **{k: str(v) for k, v in (env if isinstance(env, dict) else {}).items()}}


def _confined_to(own_sandbox: OwnSandbox) -> dict[str, Any]:
    """Its sandbox covers shell commands; its file tools follow permission rules instead."""
    access, network = own_sandbox
    hidden, guarded = access.hidden_exactly(), access.guarded()
    # It can allow names, and has no word for "all that is public".
    names = [host.name for host in network.hosts if "/" not in host.name] if network else ["*"]
    return {
        "sandbox": {
            "enabled": True,
            "failIfUnavailable": True,
            "allowUnsandboxedCommands": False,
            "autoAllowBashIfSandboxed": True,
            "network": {"allowedDomains": names},
            "filesystem": {
                "allowWrite": [str(path) for path in access.all_writable()],
                "denyWrite": [str(path) for path in guarded],
                "denyRead": [str(path) for path in hidden],
            },
        },
        "permissions": {
            "deny": [
                f"{tool}(/{path}{below})"
                for tool, paths in (("Read", hidden), ("Edit", guarded))
                for path in paths
                for below in ("", "/**")
            ]
        },
    }
