"""`archon validate workflows`."""

import sys
from pathlib import Path

import asyncclick as click

from archond.operations.runs.workflows import Issue, Selection, validate_workflows
from cli.support.calls import call_here
from cli.support.commands import Group, command, flags
from cli.support.output import note, print_json, say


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
