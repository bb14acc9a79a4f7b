"""Looking at workflows without running them: list, validate and dry run."""

from functools import partial
from pathlib import Path
from typing import Literal

from archond.blocking.jobs import Reach
from archond.blocking.waiting import look_at
from archond.config.home import Home, project_root
from archond.config.settings import run_settings, settings_warnings
from archond.model.base import View
from archond.model.dry_run import DryRun, Rehearsal
from archond.model.values import Inputs
from archond.operations.base import Context, operation
from archond.workflow.language.linking import Linker, Unit
from archond.workflow.language.problems import Problem
from archond.workflow.language.schema import Input
from archond.workflow.needs import all_problems
from archond.workflow.preparation import Captured, capture, open_catalog


class Selection(View, frozen=True):
    cwd: str
    name: str | None = None
    """One workflow, matched as for a run. Without it, all."""


class Issue(View, frozen=True, omit_defaults=True):
    level: Literal["error", "warning"]
    file: str
    line: int
    field: str
    message: str
    hint: str | None = None
    node_id: str | None = None


class Listed(View, frozen=True, omit_defaults=True):
    name: str
    description: str
    source: str
    """`project` or `home`."""
    filename: str
    inputs: dict[str, Input] | None = None
    provider: str | None = None
    model: str | None = None
    tags: list[str] = []


class Unlisted(View, frozen=True):
    filename: str
    error: str


class Listing(View, frozen=True):
    workflows: list[Listed]
    errors: list[Unlisted]


class WorkflowValidity(View, frozen=True):
    workflow_name: str
    filename: str
    valid: bool
    issues: list[Issue]


class Summary(View, frozen=True):
    total: int
    valid: int
    errors: int
    warnings: int


class Validation(View, frozen=True):
    results: list[WorkflowValidity]
    summary: Summary
    config_warnings: list[str]


class TryRun(View, frozen=True):
    cwd: str
    name: str
    inputs: Inputs = {}
    message: str = ""
    rehearsal: Rehearsal = Rehearsal()


@operation("workflow.list", "admin")
async def list_workflows(context: Context, request: Selection) -> Listing:
    """The workflows that a folder can run, and the files that are too broken to."""
    listing, find = Listing([], []), partial(_units, context.runtime.home, request)
    for unit in await look_at(Reach(request.cwd, "list"), find):
        errors, file = unit.problems.at("error"), unit.file
        if errors or unit.linked is None:
            listing.errors.append(Unlisted(str(file.path), str(errors[0])))
            continue
        workflow, options = unit.linked.workflow, unit.linked.workflow.options
        listing.workflows.append(
            Listed(
                name=workflow.name,
                description=workflow.description.strip(),
                source=file.scope,
                filename=str(file.path),
                inputs=workflow.inputs,
                provider=options.provider,
                model=options.model,
                tags=workflow.tags,
            )
        )
    return listing


@operation("workflow.validate", "admin")
async def validate_workflows(context: Context, request: Selection) -> Validation:
    """Every problem in a folder's workflows, with its file, line and fix."""
    validate = partial(_validate, context.runtime.home, request)
    return await look_at(Reach(request.cwd, "validate"), validate)


@operation("workflow.dry_run", "admin")
async def try_run(context: Context, request: TryRun) -> DryRun:
    """Follow a workflow's control flow with stubs, recording nothing."""
    import trio

    from archond.workflow.dry_run import dry_run

    home, place = context.runtime.home, Reach(request.cwd, request.name)
    find = partial(capture, home, request.cwd, request.name)

    def rehearse(captured: Captured) -> DryRun:
        given = request.cwd, request.inputs, request.message, request.rehearsal
        return trio.run(dry_run, home, captured, *given)

    return await context.runtime.offload(partial(rehearse, await look_at(place, find)))


def _units(home: Home, selection: Selection) -> list[Unit]:
    linker = Linker(open_catalog(home, selection.cwd))
    catalog = linker.catalog
    files = catalog.files if selection.name is None else [catalog.find(selection.name)]
    return [linker.unit(file) for file in sorted(files, key=lambda file: file.name)]


def _validate(home: Home, selection: Selection) -> Validation:
    project = project_root(Path(selection.cwd))
    settings = run_settings(home, str(project))
    results = []
    for unit in _units(home, selection):
        issues = [*map(_issue, all_problems(unit, settings, Path(selection.cwd), None))]
        valid = all(issue.level != "error" for issue in issues)
        results.append(WorkflowValidity(unit.file.name, unit.file.path.name, valid, issues))
    levels = [issue.level for result in results for issue in result.issues]
    valid_count = sum(result.valid for result in results)
    summary = Summary(len(results), valid_count, levels.count("error"), levels.count("warning"))
    return Validation(results, summary, settings_warnings(home, str(project)))


def _issue(problem: Problem) -> Issue:
    refused = ", so a run would be refused" if problem.level == "refusal" else ""
    return Issue(
        level="error" if problem.level == "error" else "warning",
        file=problem.file,
        line=problem.line,
        field=problem.field,
        message=problem.message + refused,
        hint=problem.hint,
        node_id=problem.node_id,
    )
