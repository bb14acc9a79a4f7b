"""What a prompt asks for that its agent would lack in the sandbox, each with its fix. Blocking."""

import re
from collections.abc import Collection, Iterable, Iterator, Mapping
from pathlib import Path

from archond.config.environment import given_names, operator_environment, step_environment
from archond.config.home import Home
from archond.config.settings import Agents, read_settings
from archond.errors import Invalid
from archond.model.plan import Plan
from archond.workflow.language.bundle import Linked
from archond.workflow.language.schema import Approval, Loop, Prompt, walk
from archond.workflow.sandbox import grants
from archond.workflow.sandbox.git.config import Remote
from archond.workflow.sandbox.git.folders import GitSettings
from archond.workflow.sandbox.variables import narrowed
from archond.workflow.sandbox.walls import require_apart

_USES_GH = re.compile(r"\bgh (api|auth|issue|label|pr|release|repo|run|search|workflow)\b")
_USES_REMOTE = re.compile(r"\bgit (push|fetch|pull|ls-remote)\b")
_VARIABLE = re.compile(r"\$\{?(\w+)")


def lacks_of(home: Home, plan: Plan, workflows: Iterable[Linked]) -> list[str]:
    """Before any run. A run-as user's own variables are not known here."""
    agents, prompts = read_settings(home).agents, "\n".join(_prompts(workflows))
    if not agents.confine or not prompts:
        return []
    env, trusted = step_environment(home, plan, ""), operator_environment(home, plan)
    own = narrowed(env, env, given_names(home, plan, ""), agents.variables)
    remotes = GitSettings.of(Path(plan.cwd)).remotes()
    found = list(lacks_in(prompts, agents, remotes, own, env.keys() - own.keys()))
    try:
        require_apart(Path(plan.working_path), agents, trusted)
        grants.require_all(agents, trusted)
    except Invalid as error:
        found.append(str(error))
    return found


def lacks_in(
    prompt: str,
    agents: Agents,
    remotes: list[Remote],
    env: Mapping[str, str],
    withheld: Collection[str],
) -> Iterator[str]:
    """Judged by the commands and variables that the prompt names. `env` is the agent's."""
    has_gh = "gh" in agents.allow or not env.keys().isdisjoint(grants.GH_VARIABLES)
    if _USES_GH.search(prompt) and not has_gh:
        yield _lack("to use gh, and has no login", "add gh to agents.allow")
    if used := _USES_REMOTE.search(prompt):
        if any(remote.uses_ssh for remote in remotes):
            if "ssh-agent" not in agents.allow:
                fix = "add ssh-agent to agents.allow"
                yield _lack(f"to {used[0]}, and has no way to sign in by SSH", fix)
        elif "git push" in prompt and "gh" not in agents.allow and _needs_login(remotes):
            fix = "use an SSH remote and ssh-agent, or add gh to agents.allow"
            yield _lack("to git push, and has no login", fix)
        if agents.network == "none" and any(remote.host for remote in remotes):
            yield _lack(f"to {used[0]}, and has no network", "change agents.network")
    for name in sorted(set(_VARIABLE.findall(prompt)).intersection(withheld)):
        yield _lack(f"of ${name}, which it does not get", f"add {name} to agents.variables")


def _lack(told: str, fix: str) -> str:
    return f"The agent is told {told} ({fix} in the home's config.yaml)"


def _needs_login(remotes: list[Remote]) -> bool:
    urls = [remote.url for remote in remotes if remote.host]
    return bool(urls) and not any("@" in url for url in urls)


def _prompts(workflows: Iterable[Linked]) -> Iterator[str]:
    for linked in workflows:
        yield from linked.commands.values()
        for _, node in walk(linked.workflow.nodes):
            if isinstance(node, Prompt):
                yield node.prompt
            elif isinstance(node, Loop) and node.loop.prompt:
                yield node.loop.prompt
            elif isinstance(node, Approval) and node.approval.on_reject:
                yield node.approval.on_reject.prompt
