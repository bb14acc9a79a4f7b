"""Claude Code, driven as `claude -p`."""

import shlex
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import msgspec
from msgspec import Raw

from archond.model.base import Record, View
from archond.workflow.agents.provider import Agent, Invocation, Objection
from archond.workflow.agents.turn import AgentFailed, Reply, TurnFailure
from archond.workflow.language.agent_options import AGENT_KEYS, AgentOptions, Thinking
from archond.workflow.sandbox.access import Access, OwnFolder

if TYPE_CHECKING:
    from archond.keeper.protocol import Exit

_EFFORTS = {"minimal": "low", "ultra": "max", "persistent": "max"}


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
    own_folder = OwnFolder(
        variable="CLAUDE_CONFIG_DIR",
        default=".claude",
        login=".credentials.json",
        lent=("settings.json", "CLAUDE.md", "agents", "commands", "plugins", "rules", "skills"),
        copied=".claude.json",
    )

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

    def prompt(self) -> str:
        return self.call.turn.prompt

    def arguments(self) -> list[str]:
        call, turn, options = self.call, self.call.turn, self.options
        budgets = [most for most in (options.max_budget_usd, turn.max_cost_usd) if most is not None]
        sources = options.setting_sources
        if call.own_sandbox:
            # The repository's own settings could switch the sandbox off.
            sources = ["user"] if sources is None or "user" in sources else []
        denied = [*(options.denied_tools or ())]
        if options.web_search_mode == "disabled":
            denied.append("WebSearch")
        valued = {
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
        return [
            "--print",
            "--verbose",
            # With `=`, a value can't be taken for a flag.
            *(f"--{flag}={value}" for flag, value in valued.items() if value is not None),
            *(f"--disallowedTools={tool}" for tool in denied),
            *(f"--betas={beta}" for beta in options.betas or ()),
            *(f"--add-dir={path}" for path in (call.own_sandbox or Access()).all_writable()),
            *(["--fork-session"] if turn.session else []),
            *(["--strict-mcp-config"] if self._only_our_servers() else []),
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

    def _only_our_servers(self) -> bool:
        """`--tools` limits only the built-in tools, so others must not come in from elsewhere."""
        limited = self.options.allowed_tools is not None
        return limited or bool(self.call.servers or self.call.own_sandbox)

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


def _confined_to(access: Access) -> dict[str, Any]:
    """Its sandbox covers shell commands; its file tools follow permission rules instead."""
    hidden, guarded = access.hidden_exactly(), access.guarded()
    return {
        "sandbox": {
            "enabled": True,
            "failIfUnavailable": True,
            "allowUnsandboxedCommands": False,
            "autoAllowBashIfSandboxed": True,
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
