"""The keys of a node, or of a whole workflow, that steer an agent."""

from typing import Annotated, Any, Literal

from msgspec import Meta, field, structs

from archond.config.settings import Effort, SettingSource, WebSearchMode, overlay
from archond.model.base import Name, Record, View

Positive = Annotated[float, Meta(gt=0)]
ThinkingMode = Literal["adaptive", "enabled", "disabled"]
HookEvent = Literal[
    "ConfigChange", "Elicitation", "ElicitationResult", "InstructionsLoaded", "Notification",
    "PermissionRequest", "PostToolUse", "PostToolUseFailure", "PreCompact", "PreToolUse",
    "SessionEnd", "SessionStart", "Setup", "Stop", "SubagentStart", "SubagentStop", "TaskCompleted",
    "TeammateIdle", "UserPromptSubmit", "WorktreeCreate", "WorktreeRemove",
]  # fmt: skip


class Thinking(View, frozen=True):
    type: ThinkingMode
    budget_tokens: Annotated[int, Meta(gt=0)] | None = None


class AgentHook(Record, frozen=True):
    """A fixed answer to one of the agent's events."""

    response: dict[str, Any]
    matcher: str = ""
    timeout: Positive = 60


class McpFile(Record, frozen=True):
    path: Name
    optional: bool = False


class Subagent(View, frozen=True, omit_defaults=True):
    description: str
    prompt: str
    model: Name | None = None
    tools: list[Name] | None = None
    disallowed_tools: list[Name] | None = None
    skills: list[Name] | None = None
    max_turns: Annotated[int, Meta(gt=0)] | None = None


class AgentOptions(Record, frozen=True, kw_only=True, omit_defaults=True):
    provider: Name | None = None
    model: Name | None = None
    effort: Effort | None = None
    model_reasoning_effort: Effort | None = field(default=None, name="modelReasoningEffort")
    """The older name of `effort`."""
    thinking: ThinkingMode | Thinking | None = None
    fallback_model: Name | None = field(default=None, name="fallbackModel")
    betas: list[Name] | None = None
    sandbox: dict[str, Any] | None = None
    web_search_mode: WebSearchMode | None = field(default=None, name="webSearchMode")
    allowed_tools: list[Name] | None = None
    denied_tools: list[Name] | None = None
    mcp: Name | McpFile | None = None
    skills: list[Name] | None = None
    agents: dict[Name, Subagent] | None = None
    hooks: dict[HookEvent, list[AgentHook]] | None = None
    system_prompt: str | None = field(default=None, name="systemPrompt")
    max_budget_usd: Positive | None = field(default=None, name="maxBudgetUsd")
    setting_sources: list[SettingSource] | None = field(default=None, name="settingSources")
    idle_timeout: Positive | None = None
    """In milliseconds."""

    def over(self, defaults: "AgentOptions") -> "AgentOptions":
        """A node's keys over its workflow's. One provider's models mean nothing to another."""
        if self.provider and defaults.provider and self.provider != defaults.provider:
            defaults = structs.replace(defaults, model=None, fallback_model=None)
        if self.model_reasoning_effort:
            defaults = structs.replace(defaults, effort=None)
        return overlay(defaults, self)

    def limits(self) -> set[str]:
        """The keys that hold the agent back, and so are honoured or the run is refused."""
        in_force = {
            "allowed_tools": self.allowed_tools is not None,
            "denied_tools": self.denied_tools,
            "hooks": self.hooks,
            "sandbox": self.sandbox and self.sandbox.get("enabled") is not False,
            "maxBudgetUsd": self.max_budget_usd,
            "webSearchMode": self.web_search_mode == "disabled",
        }
        return {key for key, applies in in_force.items() if applies}


AGENT_KEYS = frozenset(AgentOptions.__struct_encode_fields__)
AGENT_LIMITS = frozenset({"allowed_tools", "denied_tools", "hooks", "maxBudgetUsd"})
WORKFLOW_AGENT_KEYS = frozenset(
    {"provider", "model", "effort", "modelReasoningEffort", "thinking", "fallbackModel", "betas"}
    | {"sandbox", "webSearchMode"}
)
