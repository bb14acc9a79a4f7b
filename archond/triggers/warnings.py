"""What is doubtful in a trigger's commands and workflows, although it can work."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path

import msgspec
from msgspec.structs import replace

from archond.blocking.waiting import in_thread
from archond.config.binding_table import BindingTable
from archond.config.home import Home, project_root
from archond.config.settings import run_settings
from archond.errors import ArchonError
from archond.model.binding import Environment
from archond.model.plan import Plan
from archond.triggers.file import TriggersFile
from archond.triggers.interface import Trigger
from archond.triggers.readiness import check_each


async def workflow_warnings(
    home: Home, config: TriggersFile, chosen: Sequence[Trigger]
) -> dict[str, list[str]]:
    """By trigger: what is doubtful in its commands, its workflow and those that it calls."""
    host, about = config.host_in(home), partial(_warnings_about, home, config.path)
    tables = {trigger.name: config.bindings[trigger.binding] for trigger in chosen}
    used = {
        name: (Path(table.cwd).expanduser(), table.workflow, _variables_of(table))
        for name, table in tables.items()
        if table.workflow and table.host in (None, host)
    }
    found = await check_each({key: (str(key[0]), partial(about, *key)) for key in used.values()})
    commands = {each.name: _commands_of(tables[each.name], each) for each in chosen}
    doubts = {key: await in_thread(partial(_doubts, home, *key)) for key in {*commands.values()}}
    return {name: [*found.get(used.get(name), []), *doubts[key]] for name, key in commands.items()}


def _commands_of(
    table: BindingTable, trigger: Trigger
) -> tuple[str | None, str | None, frozenset[str] | None, bool]:
    """With the inputs that they get. A workflow adds defaults, so then those are not known."""
    inputs = None if table.workflow else frozenset((*table.inputs, *trigger.inputs))
    return table.run, table.finally_, inputs, table.runs_values


def _doubts(
    home: Home,
    run: str | None,
    finally_: str | None,
    inputs: frozenset[str] | None,
    runs_values: bool,
) -> list[str]:
    from archond.triggers.command_warnings import doubts_about

    return [
        f"`{key}`: {problem} ({fix})"
        for key, command in (("run", run), ("finally", finally_))
        if command
        for problem, fix in doubts_about(home, command, inputs, runs_values=runs_values)
    ]


def _variables_of(table: BindingTable) -> bytes:
    """Its `Environment`, in a form that can be a key."""
    return msgspec.json.encode(table.as_binding("host", "user", None, "").launch.environment)


def _warnings_about(
    home: Home, path: str | None, folder: Path, workflow: str, variables: bytes
) -> list[str]:
    from archond.workflow.agents.lacks import lacks_of
    from archond.workflow.needs import all_problems
    from archond.workflow.preparation import capture

    try:
        project, cwd = str(project_root(folder)), str(folder.resolve())
        settings = run_settings(home, project)
        units = capture(home, str(folder), workflow).units
        problems = [each for unit in units for each in all_problems(unit, settings, folder, path)]
        environment = replace(msgspec.json.decode(variables, type=Environment), path=path)
        plan = Plan(workflow, "", project, cwd, cwd, "", environment=environment)
        lacks = lacks_of(home, plan, [unit.linked for unit in units if unit.linked])
    except (ArchonError, OSError):
        return []  # Then the workflow is among what is missing.
    return [*(str(problem) for problem in problems if problem.level == "warning"), *lacks]
