"""The table of commands. Each is imported only when it is called."""

import gc
import os
import sys

import asyncclick as click

from archond import __version__
from archond.coroutines import without_loop
from cli.support.commands import Group, global_options

trigger = Group(
    "trigger",
    "Ask for runs, and see what became of each signal.",
    set="trigger.definitions:set_trigger",
    status="trigger.definitions:status",
    enable="trigger.definitions:enable",
    disable="trigger.definitions:disable",
    remove="trigger.definitions:remove",
    reload="trigger.definitions:reload",
    test="trigger.trials:test",
    send="trigger.trials:send",
    fire="trigger.receipts:fire",
    list="trigger.receipts:list_receipts",
    inspect="trigger.receipts:inspect",
    replay="trigger.receipts:replay",
    withdraw="trigger.receipts:withdraw",
    drain="trigger.receipts:drain",
    execute="trigger.receipts:execute",
    recover_preparation="trigger.receipts:recover_preparation",
    whoami="trigger.receipts:whoami",
    schedule="trigger.schedule:schedule",
)

workflow = Group(
    "workflow",
    "Start, follow, answer and stop runs.",
    run="workflow.run:run",
    list="workflow.listing:list_workflows",
    runs="workflow.runs:runs",
    status="workflow.runs:status",
    get="workflow.runs:get",
    logs="workflow.runs:logs",
    attention="workflow.runs:attention",
    wait="workflow.runs:wait",
    approve="workflow.answers:approve",
    reject="workflow.answers:reject",
    respond="workflow.answers:respond",
    answer="workflow.answers:answer",
    signal="workflow.answers:signal",
    resume="workflow.answers:resume",
    wake="workflow.answers:wake",
    cancel="workflow.stopping:cancel",
    abandon="workflow.stopping:abandon",
)

archon = Group(
    "archon",
    "Starts workflow runs from schedules, polls, file changes and signed webhooks.",
    init="init:init Write this machine's triggers.toml.",
    serve="daemon:serve Run the daemon.",
    status="daemon:status Show the daemon, its listeners and its actors.",
    open="access:open_console Print a one-time link that signs in to the console.",
    trigger=trigger,
    workflow=workflow,
    validate="validate:validate Check workflows.",
    resources="resources:resources Show who holds each resource, and who waits.",
    isolation="isolation:isolation List and clean up worktrees.",
    user="user:user Manage users, roles and identities.",
    token="access:token Manage API tokens.",
    notice="notice:notice Try the routes that notices take.",
    plugin="plugin:plugin Manage chat plugins.",
    mcp="mcp:mcp Serve read-only MCP on standard input and output.",
    backup="backup:backup Copy the journal, keys and configuration to one file.",
    restore="backup:restore Bring a backup back.",
    prune="prune:prune Delete what [retention] no longer keeps.",
    store="store:store Move the journal to PostgreSQL.",
    service="service:service Run the daemon under systemd or launchd.",
    doctor="doctor:doctor Check this installation, and say how to fix it.",
    completion="completion:completion Print the script that completes commands in a shell.",
    **{"import": "importing:import_ Turn a crontab or a hooks file into triggers."},
)
click.version_option(__version__, message="archond %(version)s")(global_options(archon))


def main() -> None:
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
