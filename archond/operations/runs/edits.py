"""Whether the workflow or command that a run was frozen with has been edited since."""

from collections.abc import Callable

from msgspec.structs import replace

from archond.blocking.jobs import BRIEF_SECONDS, PATIENCE_SECONDS
from archond.blocking.waiting import look_at
from archond.config.home import Home
from archond.errors import ArchonError
from archond.journal import requests, runs
from archond.journal.transaction import Transaction
from archond.model.base import View
from archond.model.binding import Launch
from archond.model.plan import Snapshot
from archond.model.receipt import Request
from archond.model.run import Run
from archond.model.signal import trigger_of
from archond.operations.base import ById, Context, Runtime, operation
from archond.operations.runs.preparing import launch_place
from archond.triggers.file import read_triggers

EditCheck = Callable[[Transaction, Run], bool]


class Edits(View, frozen=True):
    is_edited: bool


@operation("run.edits", "read")
async def run_edits(context: Context, request: ById) -> Edits:
    """Whether a new run would execute other steps than this run, or its parent, goes on with."""
    runtime = context.runtime

    def look(tx: Transaction) -> tuple[Run, Request | None]:
        root = runs.root_of(tx, runs.get(tx, request.id))
        return root, requests.find(tx, root.id)

    root, asked = await runtime.read(look)
    if root.home != runtime.home.id:  # Its files are on another host.
        return Edits(False)
    if asked:
        launch = await runtime.offload(lambda: _launch_today(runtime.home, asked))
    else:
        launch = Launch(root.plan.cwd, root.plan.workflow_name, {})
    # A page waits for this, and the run may have failed because its folder hangs.
    is_edited = await edit_check(runtime, launch, BRIEF_SECONDS)
    return Edits(await runtime.read(lambda tx: is_edited(tx, root)))


def _launch_today(home: Home, request: Request) -> Launch:
    """A workflow is read from its file anyway. A command is in `triggers.toml`."""
    launch = request.binding.launch
    if launch.command is None or not (named := trigger_of(request.source)):
        return launch
    config = read_triggers(home)
    trigger = config.triggers.get(named[1])
    command = config.bindings[trigger.binding].run if trigger else None
    return replace(launch, command=command or launch.command)


async def edit_check(
    runtime: Runtime, launch: Launch, patience: float = PATIENCE_SECONDS
) -> EditCheck:
    """Compares runs with what `launch` would freeze now. Files that can't be used are no edit."""

    def freeze() -> Snapshot:
        from archond.workflow.preparation import captured_for

        return captured_for(runtime.home, launch).snapshot

    try:
        today = await look_at(launch_place(launch), freeze, patience)
    except ArchonError:
        return lambda _tx, _run: False
    differs = {today.digest: False}

    def is_edited(tx: Transaction, run: Run) -> bool:
        from archond.workflow.language.bundle import is_same

        if (digest := run.plan.snapshot) not in differs:
            differs[digest] = not is_same(requests.snapshot(tx, digest), today)
        return differs[digest]

    return is_edited
