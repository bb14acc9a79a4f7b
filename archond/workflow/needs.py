"""What a workflow needs of the machine and its settings: agents, runtimes and files."""

import shutil
from collections.abc import Iterator
from pathlib import Path

from msgspec.structs import replace

from archond.config.settings import RunSettings
from archond.errors import Invalid
from archond.model.pointer import KeyPath
from archond.workflow.language.agent_options import AgentOptions, McpFile
from archond.workflow.language.bash.template import parse
from archond.workflow.language.inputs import type_of, variable_for
from archond.workflow.language.linking import Unit
from archond.workflow.language.problems import Problem
from archond.workflow.language.references import Reference
from archond.workflow.language.schema import (
    AgentNode,
    AnyNode,
    Approval,
    Bash,
    Loop,
    LoopGroup,
    Node,
    Script,
    Work,
    Workflow,
    walk,
)
from archond.workflow.language.structured import required_field


def uses_agents(unit: Unit) -> bool:
    return any(next(_turns_of(each), None) for each in unit.closure())


def budget_of(unit: Unit) -> float | None:
    return unit.linked.workflow.budget.max_spend_usd if unit.linked else None


def check_agents(
    unit: Unit, settings: RunSettings, path: str | None, budget_usd: float | None
) -> list[Problem]:
    """Each problem with a unit's AI nodes, at the first node that has it."""
    from archond.workflow.agents.check import check_agent

    problems, seen = unit.problems.blank(), set()
    for place, options in _turns_of(unit):
        limited = replace(options, max_budget_usd=options.max_budget_usd or budget_usd)
        for objection in check_agent(limited, settings, path=path):
            if objection.field == "maxBudgetUsd" and not options.max_budget_usd:
                why = f"{objection.message}, as `budget` and a binding's `spend` need"
                objection = replace(
                    objection, message=why, hint="use claude, or a binding's `rate`"
                )
            if objection.message not in seen:
                seen.add(objection.message)
                problems.add(
                    objection.level, (*place, objection.field), objection.message, objection.hint
                )
    return problems.found


def all_problems(
    unit: Unit, settings: RunSettings, folder: Path, path: str | None
) -> list[Problem]:
    """Everything that can be said against a unit, by line. `path` is where agents are sought."""
    problems = unit.problems.found + advise(unit, folder)
    if unit.linked:
        problems += check_agents(unit, settings, path, budget_of(unit))
    return sorted(problems, key=lambda problem: problem.line)


def advise(unit: Unit, project: Path) -> list[Problem]:
    """Warnings that take work to find, and so are not sought for each run."""
    problems = unit.problems.blank()
    for place, node in walk(unit.linked.workflow.nodes if unit.linked else []):
        code = None
        match node:
            case Bash():
                place, code = (*place, "bash"), node.bash
            case Loop() | LoopGroup():
                place, code = (*place, node.kind, "until_bash"), getattr(node, node.kind).until_bash
            case Script() if shutil.which(node.runtime) is None:
                problems.warn((*place, "runtime"), f"{node.runtime} is not on PATH", "install it")
        if code and unit.linked and not node.runs_values:
            for problem, hint in _limits(unit.linked.workflow, node, code):
                problems.warn(place, problem, hint)
    for place, options in _turns_of(unit):
        mcp = McpFile(options.mcp) if isinstance(options.mcp, str) else options.mcp
        if mcp and not mcp.optional and not (project / mcp.path).is_file():
            hint = "create it before the node runs"
            problems.warn((*place, "mcp"), f"there is no file {mcp.path}", hint)
    return problems.found


def _limits(workflow: Workflow, node: Node, code: str) -> Iterator[tuple[str, str]]:
    """Where only plain values will pass, unless a declared type makes sure of that."""
    try:
        template = parse(code, False)
    except Invalid:
        return  # That is among the unit's own problems.
    for demand in template.limits():
        kind = _declared_type(workflow, node, demand.variable, template.references)
        example = {"integer": "-1", "number": "-1.5", "boolean": "false"}.get(kind or "")
        if example is None or not demand.place.plainness.allows(example):
            yield demand.problem(template.name_of(demand.variable)), demand.hint


def _declared_type(
    workflow: Workflow, node: Node, variable: str, references: dict[str, Reference]
) -> str | None:
    reference = references.get(variable)
    if reference and reference.kind != "input":
        giver = next((n for _, n in walk(workflow.nodes) if n.id == reference.name), None)
        schema = giver.output_format if isinstance(giver, Work) else None
        field = required_field(schema, reference.fields[0]) if len(reference.fields) == 1 else {}
        return kind if isinstance(kind := field.get("type"), str) else None
    own = node.with_ if isinstance(node, Work) else {}
    declared = {
        variable_for(n): spec for n, spec in (workflow.inputs or {}).items() if n not in own
    }
    spec = declared.get(variable_for(reference.name) if reference else variable)
    return type_of(spec) if spec else None


def _turns_of(unit: Unit) -> Iterator[tuple[KeyPath, AgentOptions]]:
    if unit.linked:
        workflow = unit.linked.workflow
        yield from _turns(workflow.nodes, ("nodes",), workflow.options)


def _turns(
    nodes: list[AnyNode], place: KeyPath, defaults: AgentOptions
) -> Iterator[tuple[KeyPath, AgentOptions]]:
    """Each node that may call an agent, with the options that it would use."""
    for index, node in enumerate(nodes):
        if isinstance(node, LoopGroup):
            inside = (*place, index, "loop_group", "nodes")
            yield from _turns(node.loop_group.nodes, inside, node.options.over(defaults))
        elif isinstance(node, AgentNode) or (
            isinstance(node, Approval) and node.approval.on_reject
        ):
            yield (*place, index), node.options.over(defaults)
