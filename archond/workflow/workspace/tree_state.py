"""Telling whether a step has changed its checkout."""

import hashlib
import os
from pathlib import Path

from archond.blocking.jobs import Reach
from archond.blocking.waiting import in_thread, look_at
from archond.config.home import Home
from archond.keeper.processes import Processes
from archond.workflow.workspace import git


async def tree_state(folder: str, home: Home, processes: Processes) -> str | None:
    """A digest that changes with any file that git does not ignore. None outside a repository.

    A checkout may hold the home, as one of dotfiles does. What we write there is no step's doing.
    """

    def locate() -> tuple[Path | None, list[Path]]:
        return git.path_of(folder, "--show-toplevel"), [p.resolve() for p in home.written_by_us()]

    top, ours = await look_at(Reach(folder, "top"), locate)
    if top is None:
        return None
    scope = [
        "--",
        *(f":(exclude,literal){each.relative_to(top)}" for each in ours if top in each.parents),
    ]
    status = await git.run(
        top, "status", "--porcelain=v2", "--branch", "-z", "-uall", *scope, processes=processes
    )
    changed = await git.run(
        top, "ls-files", "-z", "-mo", "--exclude-standard", *scope, processes=processes
    )
    # Upstream lines are left out: a fetch changes them, and no file.
    lines = (line for line in status.split(b"\0") if not line.startswith(b"# branch.ab"))
    digest = hashlib.sha256(b"\0".join(lines))

    def add_contents() -> None:
        for name in changed.split(b"\0"):
            if (path := top / os.fsdecode(name)).is_symlink():
                digest.update(bytes(path.readlink()))
            elif path.is_file():
                with path.open("rb") as file:
                    digest.update(hashlib.file_digest(file, "sha256").digest())

    await in_thread(add_contents)
    return digest.hexdigest()
