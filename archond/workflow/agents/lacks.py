"""What a workflow's agents would lack in the sandbox, told before any of them runs. Blocking."""

from collections.abc import Iterable, Iterator
from pathlib import Path

from archond.config.environment import given_names, operator_environment, step_environment
from archond.config.home import Home
from archond.config.settings import read_settings
from archond.errors import Invalid
from archond.model.plan import Plan
from archond.workflow.language.bundle import Linked
from archond.workflow.language.schema import Approval, Loop, Prompt, walk
from archond.workflow.sandbox import grants
from archond.workflow.sandbox.git.folders import GitSettings
from archond.workflow.sandbox.variables import narrowed
from archond.workflow.sandbox.walls import require_apart


def lacks_of(home: Home, plan: Plan, workflows: Iterable[Linked]) -> list[str]:
    """Each with its fix. A run-as user's own variables are not known here."""
    agents, prompts = read_settings(home).agents, "\n".join(_prompts(workflows))
    if not agents.confine or not prompts:
        return []
    env, trusted = step_environment(home, plan, ""), operator_environment(home, plan)
    own = narrowed(env, env, given_names(home, plan, ""), agents.variables)
    remotes = GitSettings.of(Path(plan.cwd)).remotes()
    lacks = grants.lacks(prompts, agents, remotes, own, env.keys() - own.keys())
    found = [f"{message} ({hint})" for message, hint in lacks]
    try:
        require_apart(Path(plan.working_path), agents, trusted)
        grants.require_all(agents, trusted)
    except Invalid as error:
        found.append(str(error))
    return found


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
