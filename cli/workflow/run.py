"""`archon workflow run`."""

from pathlib import Path
from typing import Any

import asyncclick as click

from archond.config.home import cli_identity
from archond.config.settings import read_run_config
from archond.errors import Invalid
from archond.model.binding import DefaultIsolation, InPlace, Isolation, Launch, Worktree
from archond.model.plan import Plan
from archond.model.values import as_value
from archond.operations.runs import starting
from cli.support.calls import call_here, home
from cli.support.commands import command
from cli.support.foreground import execute_and_exit, print_detached
from cli.support.invocation import flags
from cli.support.options import FILE, pairs
from cli.support.output import note


@command()
@click.argument("name")
@click.argument("message", nargs=-1)
@click.option(
    "--input", "given_inputs", multiple=True, metavar="NAME=VALUE", help="Repeat for each input."
)
@click.option("--branch", "-b", help="Work in the reusable worktree of this name.")
@click.option("--from", "from_branch", help="Cut the worktree from this branch.")
@click.option("--base", help="The base branch.")
@click.option(
    "--no-worktree", "--folder", "in_place", is_flag=True, help="Work in this very folder."
)
@click.option("--container", is_flag=True, help="Leave this folder untouched until write-back.")
@click.option("--config", type=FILE, help="A run configuration.")
@click.option(
    "--model", "models", multiple=True, metavar="NAME=SPEC", help="Rebind a tier or an @alias."
)
@click.option(
    "--resume", is_flag=True, help="Continue this workflow's latest failed or paused run."
)
@click.option("--detach", is_flag=True, help="Execute in a process that outlives this command.")
@click.option("--dry-run", is_flag=True, help="Show what would run, and run nothing.")
@click.option("--stubs", type=FILE, help="A YAML file of outputs by node, for --dry-run.")
@click.option("--stubs-init", type=FILE, help="Write a stubs file to edit, and stop.")
@click.option("--default-stubs", is_flag=True, help="Use placeholders where --stubs has none.")
@click.option("--exec-code", is_flag=True, help="Really run bash and script nodes in a dry run.")
@click.option("--pause-at-gates", is_flag=True, help="End a dry run at the first question.")
def run(
    name: str,
    message: tuple[str, ...],
    given_inputs: tuple[str, ...],
    branch: str | None,
    from_branch: str | None,
    base: str | None,
    in_place: bool,
    container: bool,
    config: Path | None,
    models: tuple[str, ...],
    resume: bool,
    detach: bool,
    dry_run: bool,
    **rehearsal: Any,
) -> None:
    """Run a workflow here, with your environment."""
    if any(rehearsal.values()) and not dry_run:
        raise Invalid("Stubs, --exec-code and --pause-at-gates are for --dry-run")
    if container and dry_run:
        raise Invalid("A dry run has no container", hint="run it for real, and discard its changes")
    if resume:
        settings = given_inputs, branch, from_branch, base, container, config, models
        if message or dry_run or any(settings):
            raise Invalid("--resume continues a run as it was, and goes only with --detach")
        from cli.workflow.answers import resume_latest

        resume_latest(name, detach=detach)
        return
    inputs = {key: as_value(text) for key, text in _assignments("--input", given_inputs).items()}
    isolation = _isolation(Worktree(branch, from_branch, base), in_place)
    launch = Launch(str(flags.folder), name, inputs, isolation, container=container)
    run_config = read_run_config(config) if config else {}
    if models:
        from archond.config.settings import rebind_models

        run_config = rebind_models(run_config, _assignments("--model", models))
    request = starting.StartRun(
        launch, " ".join(message), run_config, cli_identity(), claim=not detach
    )
    if dry_run:
        from cli.workflow.definitions import print_dry_run

        print_dry_run(request, **rehearsal)
        return
    started = call_here(starting.start_run, request)
    if started.plan.worktree and isinstance(launch.isolation, DefaultIsolation):
        _say_what_is_left_behind(launch, started.plan)
    if detach:
        worktree = started.plan.worktree
        print_detached(
            started,
            "run",
            workflow=started.plan.workflow_name,
            branch=worktree and worktree.branch,
            conversationId=f"cli-{started.id}",
            transcriptPath=started.transcript_path,
        )
    else:
        execute_and_exit(started)


def _say_what_is_left_behind(launch: Launch, plan: Plan) -> None:
    """Nobody asked for this worktree, and a trigger's run of the same workflow would have none."""
    from archond.workflow.preparation import capture
    from archond.workflow.workspace.left_behind import left_behind

    if capture(home(), launch.cwd, launch.workflow_name).workflow.worktree.enabled:
        return
    if lacking := left_behind(home(), plan):
        note(
            "This run gets a new worktree, which lacks this folder's:"
            + "".join(f"\n- {each}" for each in lacking)
            + "\nA trigger's run works in the folder itself. To do the same, add --no-worktree."
        )


def _assignments(flag: str, given: tuple[str, ...]) -> dict[str, str]:
    found: dict[str, str] = {}
    for key, value in pairs(flag, given):
        if key in found:
            raise Invalid(f"{flag} {key} is given twice")
        found[key] = value
    return found


def _isolation(worktree: Worktree, in_place: bool) -> Isolation:
    if worktree == Worktree():
        return InPlace() if in_place else DefaultIsolation()
    if in_place:
        raise Invalid("--branch, --from and --base need a worktree", hint="drop --no-worktree")
    return worktree
