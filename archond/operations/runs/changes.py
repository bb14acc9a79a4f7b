"""What a run in a container has changed, as its write-back showed it."""

from pathlib import Path

import msgspec

from archond.errors import NotFound
from archond.model.container import FolderChanges
from archond.operations.base import ById, Context, operation
from archond.operations.runs.files import run_of_this_home


@operation("run.changes", "read")
async def run_changes(context: Context, request: ById) -> FolderChanges:
    """What a run in a container has added, changed and deleted, with each file's diff."""
    run = await run_of_this_home(context, request.id)
    if run.plan.container is None:
        raise NotFound("The run was not in a container")

    def read() -> FolderChanges:
        try:
            return msgspec.json.decode(Path(run.changes_path).read_bytes(), type=FolderChanges)
        except FileNotFoundError:
            raise NotFound("The run has come to no write-back with changes") from None

    return await context.runtime.offload(read)
