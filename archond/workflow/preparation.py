"""From a launch to the plan and snapshot that a run is frozen with."""

from collections.abc import Iterable, Iterator
from functools import lru_cache
from pathlib import Path
from typing import Any

import msgspec
from msgspec import Struct
from msgspec.structs import asdict, replace

from archond.config.environment import operator_environment
from archond.config.home import Home
from archond.config.settings import read_run_config, run_settings
from archond.errors import ConfigError, Invalid
from archond.model.binding import InPlace, Launch
from archond.model.duration import duration
from archond.model.plan import Plan, Snapshot
from archond.model.receipt import Request
from archond.model.spending import run_budget
from archond.model.values import MESSAGE, Inputs, as_text, as_value
from archond.workflow.language import inputs
from archond.workflow.language.bundle import Linked, freeze
from archond.workflow.language.discovery import Catalog, Stamps
from archond.workflow.language.linking import Linker, Unit
from archond.workflow.language.problems import Problem
from archond.workflow.language.schema import Bash, Workflow
from archond.workflow.needs import budget_of, check_agents, uses_agents
from archond.workflow.workspace.placement import decide_placement

_PROBLEMS_SHOWN = 10


class Captured(Struct, frozen=True):
    workflow: Workflow
    snapshot: Snapshot
    units: list[Unit]
    uses_agents: bool


def prepare(
    home: Home,
    launch: Launch,
    *,
    run_id: str,
    event_inputs: Inputs,
    message: str = "",
    run_config: dict[str, Any] | None = None,
    spend: str | None = None,
) -> tuple[Plan, Snapshot]:
    """Blocks, but only for a few stat calls while no file has changed."""
    captured = captured_for(home, launch)
    workflow, event_inputs = captured.workflow, dict(event_inputs)
    if MESSAGE in event_inputs:
        message = as_text(event_inputs.pop(MESSAGE))
    if event_inputs and workflow.inputs is None and launch.command is None:
        raise Invalid(
            f"Workflow {workflow.name!r} declares no inputs, so it takes no event data",
            hint=f"list {', '.join(event_inputs)} under `inputs`",
        )
    given = inputs.complete(workflow, launch.inputs | event_inputs, as_value)
    _check_text(given, message)
    placement = decide_placement(
        home,
        launch.isolation,
        cwd=launch.cwd,
        workflow_name=workflow.name,
        run_id=run_id,
        worktree_enabled=workflow.worktree.enabled,
        mutates_checkout=workflow.mutates_checkout,
    )
    if run_config is None and launch.config_source:
        run_config = read_run_config(Path(launch.cwd, launch.config_source))
    claim = workflow.claim
    plan = Plan(
        workflow_name=workflow.name,
        snapshot=captured.snapshot.digest,
        inputs=given,
        message=message,
        run_config=run_config or {},
        environment=launch.environment,
        mounts=launch.mounts,
        resource=claim.name if claim else None,
        capacity=claim.capacity if claim else 1,
        uses_agents=captured.uses_agents,
        budget_usd=workflow.budget.max_spend_usd,
        **asdict(placement),
    )
    if launch.command is None:
        plan = _with_container(home, plan, run_id, captured, is_asked=launch.container)
    if refusals := list(_refusals(home, captured, plan, spend)):
        raise Invalid(f"Workflow {workflow.name!r} can't run here:{_listed(refusals)}")
    return plan, captured.snapshot


def sample_inputs(home: Home, launch: Launch, names: Iterable[str]) -> Inputs:
    """What could stand for an event's values, in a run that is prepared only as a check."""
    declared = captured_for(home, launch).workflow.inputs or {}
    kinds = {name: inputs.type_of(spec) for name, spec in declared.items()}
    return {name: as_value(inputs.TYPES[kinds.get(name) or "string"].example) for name in names}


def captured_for(home: Home, launch: Launch) -> Captured:
    if launch.command is None:
        return capture(home, launch.discovery_cwd or launch.cwd, launch.workflow_name)
    return _one_step(launch.workflow_name, launch.command)


def prepare_finally(home: Home, request: Request) -> tuple[Plan, Snapshot]:
    """Its binding's `finally`, as a step in the binding's folder. Blocks."""
    binding, plan = request.binding, request.plan
    assert binding.finally_ is not None
    if plan is None:
        launch = replace(binding.launch, command=binding.finally_, isolation=InPlace())
        if request.error == "run_configuration_failed":
            launch = replace(launch, config_source=None)
        plan, _ = prepare(home, launch, run_id=request.id, event_inputs=request.event_inputs)
    timeout_ms = duration(binding.finally_timeout) * 1000
    snapshot = _one_step(plan.workflow_name, binding.finally_, "finally", timeout_ms).snapshot
    # It also follows a run that failed because its disk is away.
    return replace(
        plan, working_path=plan.cwd, worktree=None, checkout=None, mounts={}, container=None
    ), snapshot


def open_catalog(home: Home, folder: str) -> Catalog:
    catalog = Catalog(home.path, Path(folder))
    catalog.stamps.note(home.settings)
    catalog.stamps.note(catalog.project / ".archon" / "config.yaml")
    if extra := run_settings(home, str(catalog.project)).commands_folder:
        catalog.more_commands.append(catalog.project / extra)
    return catalog


def capture(home: Home, folder: str, name: str) -> Captured:
    """A valid workflow with all that it needs, remembered until any file behind it changes."""
    remembered = _memory(str(home.path), folder, name)
    for stamps, captured in remembered:
        if not stamps.changed():
            return captured
    linker = Linker(open_catalog(home, folder))
    unit = linker.unit(linker.catalog.find(name))
    if errors := unit.problems.at("error"):
        raise ConfigError(f"Workflow {unit.file.name!r} has errors:{_listed(errors)}")
    assert unit.linked is not None
    captured = Captured(
        unit.linked.workflow, linker.freeze(unit), unit.closure(), uses_agents(unit)
    )
    remembered[:] = [(linker.catalog.stamps, captured)]
    return captured


@lru_cache(maxsize=512)
def _memory(_home: str, _folder: str, _name: str) -> list[tuple[Stamps, Captured]]:
    return []


@lru_cache(maxsize=1024)
def _one_step(
    name: str, command: str, node: str = "run", timeout_ms: float | None = None
) -> Captured:
    """A binding's `run`. It declares no inputs, and takes whichever the operator maps to it."""
    if not command.strip():
        raise Invalid("The command is empty")
    step = Bash(id=node, bash=command, timeout=timeout_ms)
    workflow = Workflow(name=name, description=command, nodes=[step], mutates_checkout=False)
    snapshot = freeze({name: Linked(workflow, is_command=True)}, {})
    return Captured(workflow, snapshot, [], uses_agents=False)


def wants_container(home: Home, workflow: Workflow, project: str) -> bool:
    """By its own key, or else by the settings, which are for folders that are no repository."""
    if workflow.container.enabled is not None:
        return workflow.container.enabled
    is_default = run_settings(home, project).container.enabled
    return bool(is_default) and not Path(project, ".git").exists()


def _with_container(
    home: Home, plan: Plan, run_id: str, captured: Captured, *, is_asked: bool
) -> Plan:
    workflow = captured.workflow
    if is_asked or wants_container(home, workflow, plan.project):
        from archond.workflow.container.availability import container_for

        settings = run_settings(home, plan.project).container
        container = container_for(home, plan, run_id, workflow.container, settings)
        return replace(plan, container=container)
    for unit in captured.units:
        if unit.linked and unit.linked.workflow.container.enabled:
            problem = (
                f"Workflow {unit.file.name!r} needs a container, and {workflow.name!r} has none"
            )
            raise Invalid(problem, hint="give it `container: {enabled: true}` too")
    return plan


def _check_text(given: Inputs, message: str) -> None:
    for name, value in given.items():
        try:
            as_text(value)
        except (msgspec.DecodeError, UnicodeError, RecursionError) as error:
            raise Invalid(f"The input {name!r} can't be passed to a step: {error}") from error
    if "\0" in message or message.encode(errors="replace").decode() != message:
        raise Invalid("The message is not UTF-8 text")


def _refusals(home: Home, captured: Captured, plan: Plan, spend: str | None) -> Iterator[Problem]:
    """What this machine can't honour. Programs come and go, so this is asked for each run."""
    for unit in captured.units:
        yield from unit.problems.at("refusal")
    if captured.uses_agents:
        settings = run_settings(home, plan.project, plan.run_config)
        from archond.workflow.sandbox.walls import require_apart

        trusted = operator_environment(home, plan)
        path = trusted.get("PATH")
        if settings.operator.agents.confine:
            require_apart(Path(plan.working_path), settings.operator.agents, trusted)
        budgeted = [unit for unit in captured.units if budget_of(unit)]
        budgets = {id(below): budget_of(unit) for unit in budgeted for below in unit.closure()}
        for unit in captured.units:
            budget = run_budget(budgets.get(id(unit)), spend)
            problems = check_agents(unit, settings, path, budget)
            yield from (problem for problem in problems if problem.level != "warning")


def _listed(problems: list[Problem]) -> str:
    more = len(problems) - _PROBLEMS_SHOWN
    lines = [*problems[:_PROBLEMS_SHOWN], *([f"and {more} more"] if more > 0 else [])]
    return "".join(f"\n  {line}" for line in lines)
