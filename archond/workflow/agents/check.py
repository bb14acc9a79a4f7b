"""Whether a node's agent can run as written, here: asked by `validate`, and before each run."""

import shutil
from collections.abc import Iterator
from pathlib import Path

import msgspec

from archond.config.settings import HomeAssistant, RunSettings, Settings
from archond.errors import Invalid
from archond.system import platform
from archond.workflow.agents.choice import choose
from archond.workflow.agents.claude import Claude
from archond.workflow.agents.codex import Codex
from archond.workflow.agents.generic import Generic
from archond.workflow.agents.provider import Agent, Objection
from archond.workflow.language.agent_options import AgentOptions
from archond.workflow.sandbox import bubblewrap

_BUILT_IN: dict[str, type[Agent]] = {"claude": Claude, "codex": Codex}
_ARCHONS_OTHERS = ("copilot", "opencode", "pi")
_EVERY_PROVIDERS_KEYS = {"provider", "model", "idle_timeout"}
_UNCONFINE = "or set agents.confine: false in the home's config.yaml"


def check_agent(
    options: AgentOptions, settings: RunSettings, *, path: str | None = None
) -> list[Objection]:
    chosen, operator = choose(options, settings), settings.operator
    name = str(chosen.provider)
    if chosen.model and chosen.model.startswith("@"):
        hint = "add it to aliases in config.yaml"
        return [Objection("error", "model", f"The alias {chosen.model} is not defined", hint)]
    if name not in _BUILT_IN and name not in operator.providers:
        return [
            Objection(
                "refusal" if name in _ARCHONS_OTHERS else "error",
                "provider",
                f"The provider {name!r} is not defined",
                f"use claude or codex, or define providers.{name} in the home's config.yaml",
            )
        ]
    objections = [*_of_keys(chosen, operator), *_of_confinement(chosen, operator)]
    try:
        find_program(name, operator, path)
    except Invalid as error:
        objections.append(Objection("refusal", "provider", error.message, error.hint))
    return objections


def provider_named(name: str) -> type[Agent]:
    return _BUILT_IN.get(name, Generic)


def find_program(name: str, operator: Settings, path: str | None) -> Path:
    if defined := operator.providers.get(name):
        command = defined.command[0]
    else:
        assistant = operator.assistants.get(name, HomeAssistant())
        command = assistant.claude_binary_path or assistant.codex_binary_path or name
    # A relative entry of PATH would be looked up in the repository.
    folders = [each for each in (path or "").split(":") if each.startswith("/")]
    found = shutil.which(Path(command).expanduser(), path=":".join(folders) if path else None)
    if found is None:
        raise Invalid(
            f"The program {command!r} of the provider {name} was not found",
            hint="install it, and see that it is on the PATH that steps get",
        )
    return Path(found).absolute()


def confines_itself(operator: Settings) -> bool:
    return operator.agents.confine and not platform.HAS_NAMESPACES


def _of_keys(options: AgentOptions, operator: Settings) -> Iterator[Objection]:
    name = str(options.provider)
    provider = provider_named(name)
    yield from provider.objections(options, own_sandbox=confines_itself(operator))
    for key in msgspec.to_builtins(options):
        if key in provider.honours or key in _EVERY_PROVIDERS_KEYS:
            continue
        if key in options.limits():
            yield Objection(
                "refusal", key, f"{name} can't enforce {key}", "use claude, or remove it"
            )
        else:
            yield Objection("warning", key, f"{name} ignores {key}")
    if (defined := operator.providers.get(name)) and options.model:
        if not defined.model_flag:
            yield Objection("warning", "model", f"{name} ignores model", "give it a modelFlag")
        elif options.model.startswith("-"):
            yield Objection("error", "model", f"{options.model!r} is not the name of a model")


def _of_confinement(options: AgentOptions, operator: Settings) -> Iterator[Objection]:
    name = str(options.provider)
    if confines_itself(operator):
        if not provider_named(name).has_sandbox:
            message = f"{name} can't be confined on this system"
            yield Objection("refusal", "provider", message, f"use claude or codex, {_UNCONFINE}")
        elif options.mcp:
            message = f"MCP servers would run outside {name}'s sandbox"
            yield Objection("refusal", "mcp", message, f"remove mcp, {_UNCONFINE}")
    elif operator.agents.confine:
        try:
            bubblewrap.program(
                shares_network=operator.agents.network == "open",
                has_namespaces="namespaces" in operator.agents.allow,
            )
        except Invalid as error:
            yield Objection("refusal", "provider", error.message, f"{error.hint}, {_UNCONFINE}")
