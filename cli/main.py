"""The table of commands. Each is imported only when it is called."""

import gc
import os
import sys
from typing import TYPE_CHECKING

import asyncclick as click

from archond import __version__
from archond.coroutines import without_loop
from archond.lazy import Lazy
from cli.support.commands import Group, global_options

if TYPE_CHECKING:
    import cli.access
    import cli.daemon
    import cli.device
    import cli.importing
    import cli.installation
    import cli.isolation
    import cli.logs
    import cli.mcp
    import cli.notice
    import cli.plugin
    import cli.resources
    import cli.storage
    import cli.trigger.definitions
    import cli.trigger.failures
    import cli.trigger.host_work
    import cli.trigger.receipt_listing
    import cli.trigger.receipts
    import cli.trigger.schedule
    import cli.trigger.trials
    import cli.trigger.upcoming
    import cli.user
    import cli.workflow.answers
    import cli.workflow.changes
    import cli.workflow.definitions
    import cli.workflow.following
    import cli.workflow.run
    import cli.workflow.runs
    import cli.workflow.stopping
else:
    cli = Lazy("cli")

trigger = Group(
    "trigger",
    "Set up jobs, and see how they are doing.",
    set=cli.trigger.definitions.set_trigger,
    status=cli.trigger.definitions.status,
    next=cli.trigger.upcoming.next_times,
    enable=cli.trigger.definitions.enable,
    disable=cli.trigger.definitions.disable,
    rename=cli.trigger.definitions.rename,
    remove=cli.trigger.definitions.remove,
    reload=cli.trigger.definitions.reload,
    test=cli.trigger.trials.test,
    send=cli.trigger.trials.send,
    fire=cli.trigger.receipts.fire,
    list=cli.trigger.receipt_listing.list_receipts,
    inspect=cli.trigger.receipts.inspect,
    replay=cli.trigger.receipts.replay,
    retry=cli.trigger.failures.retry,
    dismiss=cli.trigger.failures.dismiss,
    withdraw=cli.trigger.receipts.withdraw,
    drain=cli.trigger.host_work.drain,
    execute=cli.trigger.host_work.execute,
    run_finally=cli.trigger.host_work.run_finally,
    recover_preparation=cli.trigger.host_work.recover_preparation,
    whoami=cli.user.whoami,
    schedule=cli.trigger.schedule.schedule,
)

workflow = Group(
    "workflow",
    "Start, follow, answer and stop runs.",
    run=cli.workflow.run.run,
    list=cli.workflow.definitions.list_all,
    runs=cli.workflow.runs.runs,
    status=cli.workflow.runs.status,
    get=cli.workflow.runs.get,
    logs=cli.workflow.following.logs,
    changes=cli.workflow.changes.changes,
    attention=cli.workflow.runs.attention,
    wait=cli.workflow.following.wait,
    approve=cli.workflow.answers.approve,
    reject=cli.workflow.answers.reject,
    respond=cli.workflow.answers.respond,
    answer=cli.workflow.answers.answer,
    signal=cli.workflow.answers.signal,
    resume=cli.workflow.answers.resume,
    wake=cli.workflow.answers.wake,
    cancel=cli.workflow.stopping.cancel,
    abandon=cli.workflow.stopping.abandon,
)

archon = Group(
    "archon",
    "Starts workflow runs from schedules, polls, file changes and signed webhooks.",
    init=(cli.installation.init, "Write this machine's triggers.toml."),
    serve=(cli.daemon.serve, "Run the daemon."),
    stop=(cli.daemon.stop, "Stop the daemon. Running steps go on."),
    restart=(cli.daemon.restart, "Have the daemon become the installed version."),
    status=(cli.daemon.status, "Show the daemon, its listeners and its actors."),
    pause=(cli.daemon.pause, "Keep recording signals, and start nothing."),
    unpause=(cli.daemon.unpause, "End a pause, and start what has waited."),
    open=(cli.access.open_console, "Print a one-time link that signs in to the console."),
    logs=(cli.logs.logs, "Print the output of a trigger's latest run."),
    trigger=trigger,
    workflow=workflow,
    validate=(cli.workflow.definitions.validate, "Check workflows."),
    resources=(cli.resources.resources, "Show who holds each resource, and who waits."),
    isolation=(cli.isolation.isolation, "List and clean up worktrees."),
    user=(cli.user.user, "Manage users, roles and identities."),
    token=(cli.access.token, "Manage API tokens."),
    device=(cli.device.device, "See and revoke signed-in browsers."),
    notice=(cli.notice.notice, "Try the routes that notices take."),
    plugin=(cli.plugin.plugin, "Manage chat plugins."),
    mcp=(cli.mcp.mcp, "Serve read-only MCP on standard input and output."),
    backup=(cli.storage.backup, "Copy the journal, keys and configuration to one file."),
    restore=(cli.storage.restore_backup, "Bring a backup back."),
    prune=(cli.storage.prune, "Delete what [retention] no longer keeps."),
    store=(cli.storage.store, "Move the journal to PostgreSQL."),
    home=(cli.storage.home_group, "Say what a copy of a home is for."),
    service=(cli.installation.service, "Run the daemon under systemd or launchd."),
    doctor=(cli.installation.doctor, "Check this installation, and say how to fix it."),
    completion=(
        cli.installation.completion,
        "Print the script that completes commands in a shell.",
    ),
    **{"import": (cli.importing.import_, "Turn a crontab or a hooks file into triggers.")},
)
click.version_option(__version__, message="archond %(version)s")(global_options(archon))


def main() -> None:
    if sys.getfilesystemencoding() == "ascii" and "utf8" not in sys._xoptions:
        # Under LC_ALL=C, no accented variable, argument or path could reach a program.
        os.execv(sys.executable, [sys.executable, "-X", "utf8", *sys.orig_argv[1:]])
    gc.disable()  # Start-up only makes objects that stay. Commands that last turn it back on.
    try:
        without_loop(archon.main(prog_name="archon"))
    except SystemExit as stop:
        code = stop.code if isinstance(stop.code, int) else int(stop.code is not None)
        try:
            sys.stdout.flush()
        except OSError:
            code = 1
        # Tearing down the interpreter takes a tenth of a short command, and saves nothing.
        os._exit(code)
