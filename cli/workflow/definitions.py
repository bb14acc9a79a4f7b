"""Looking at workflows without running them: `workflow list`, `validate` and `--dry-run`."""

import sys
import textwrap
from pathlib import Path

import asyncclick as click
import msgspec

from archond.config.files import from_data, write_atomically
from archond.errors import Invalid
from archond.model.dry_run import Rehearsal
from archond.operations.runs.starting import StartRun
from archond.operations.runs.workflows import (
    Issue,
    Listed,
    Selection,
    TryRun,
    list_workflows,
    try_run,
    validate_workflows,
)
from archond.workflow.preparation import capture
from cli.support.calls import call_here, home
from cli.support.commands import Group, command
from cli.support.invocation import flags
from cli.support.output import note, print_json, print_table, say, start_of


@command("list")
@click.argument("name", required=False)
@click.option("--full", is_flag=True, help="Show whole descriptions, and inputs.")
def list_all(name: str | None, full: bool) -> None:
    """List the workflows of this project and of the home."""
    listing = call_here(list_workflows, Selection(str(flags.folder), name))
    if flags.json:
        print_json(listing)
        return
    if full or name:
        for workflow in listing.workflows:
            say(_in_full(workflow))
    else:
        rows = [(w.name, w.source, start_of(w.description, 70)) for w in listing.workflows]
        empty = "There are no workflows. Add one to .archon/workflows."
        print_table(("NAME", "FROM", "DESCRIPTION"), rows, empty=empty)
    for broken in listing.errors:
        note(f"Left out: {broken.error}")


def print_dry_run(
    request: StartRun,
    *,
    stubs: Path | None = None,
    stubs_init: Path | None = None,
    default_stubs: bool = False,
    exec_code: bool = False,
    pause_at_gates: bool = False,
) -> None:
    from archond.config.yaml import read_yaml

    launch = request.launch
    if stubs_init:
        _write_stubs(stubs_init, launch.cwd, launch.workflow_name)
        return
    given = from_data(read_yaml(stubs) or {}, dict[str, object], where=str(stubs)) if stubs else {}
    rehearsal = Rehearsal(given, default_stubs or stubs is None, exec_code, pause_at_gates)
    trial = TryRun(launch.cwd, launch.workflow_name, launch.inputs, request.message, rehearsal)
    result = call_here(try_run, trial)
    if flags.json:
        print_json(result)
    else:
        rows = [
            (
                step.node_id,
                step.node_type,
                step.state,
                start_of(step.reason or step.resolved_text, 90),
            )
            for step in result.trace
        ]
        print_table(("NODE", "KIND", "STATE", "DETAIL"), rows)
        if result.unused_stubs:
            note(f"Unused stubs: {', '.join(result.unused_stubs)}")
        why = f": {result.summary}" if result.outcome in ("failed", "cancelled") else ""
        say(f"Dry run {result.outcome}{why}")
    if result.outcome == "failed":
        sys.exit(1)


def _write_stubs(path: Path, cwd: str, name: str) -> None:
    from archond.workflow.dry_run import scaffold

    if path.exists():
        raise Invalid(f"{path} exists", hint="name a new file, or use this one with --stubs")
    stubs = scaffold(capture(home(), cwd, name))
    # JSON is YAML, so each line needs no other quoting.
    lines = (b"%s: %s\n" % tuple(map(msgspec.json.encode, stub)) for stub in stubs.items())
    write_atomically(path, b"".join(lines).decode())
    if flags.json:
        print_json({"ok": True, "stubsPath": str(path.resolve()), "nodeCount": len(stubs)})
    else:
        say(f"Wrote {path}. Edit it, and pass it with --stubs.")


def _in_full(workflow: Listed) -> str:
    lines = [workflow.description]
    for name, spec in (workflow.inputs or {}).items():
        default = (
            f" (default {msgspec.json.encode(spec.default).decode()})" if spec.has_default else ""
        )
        need = default or (" (required)" if spec.required else "")
        lines.append(f"--input {name}=...{need}  {spec.description}".rstrip())
    return f"{workflow.name} ({workflow.filename})\n" + textwrap.indent("\n".join(lines), "  ")


@command()
@click.argument("name", required=False)
def workflows(name: str | None) -> None:
    """Report every problem in the workflows, with its file, line and fix."""
    validation = call_here(validate_workflows, Selection(str(flags.folder), name))
    summary = validation.summary
    if flags.json:
        print_json(validation)
    else:
        for warning in validation.config_warnings:
            note(f"warning: {warning}")
        for issue in (issue for result in validation.results for issue in result.issues):
            if issue.level == "error" or not flags.quiet:
                say(_described(issue))
        say(
            f"Workflows: {summary.total}, valid: {summary.valid}, "
            f"errors: {summary.errors}, warnings: {summary.warnings}"
        )
    if summary.errors:
        sys.exit(1)


def _described(issue: Issue) -> str:
    """In the form that editors jump to."""
    file = issue.file.removeprefix(f"{Path.cwd()}/")
    node = f"node {issue.node_id!r}: " if issue.node_id else ""
    fix = f"\n    fix: {issue.hint}" if issue.hint else ""
    return f"{file}:{issue.line}: {issue.level}: {node}{issue.message}{fix}"


validate = Group("validate", "Check workflows.", workflows=workflows)
