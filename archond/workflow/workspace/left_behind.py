"""What a folder has that a new worktree of it lacks. Blocking."""

from pathlib import PurePath

from archond.config.home import Home
from archond.config.settings import run_settings
from archond.model.plan import Plan
from archond.text import some
from archond.workflow.workspace import git
from archond.workflow.workspace.placement import base_branch

_NAMES_SHOWN = 3


def left_behind(home: Home, plan: Plan) -> list[str]:
    """In words, each kind of thing that a run in place would have, and this one will not."""
    settings = run_settings(home, plan.project).worktree
    # A run reads .archon from the project itself, wherever it works.
    provided = [".archon", *(settings.copy_files or ()), *filter(None, [settings.path])]
    edited: list[str] = []
    ignored: list[str] = []
    status = git.ask(plan.project, "status", "--porcelain=v1", "-z", "--no-renames", "--ignored")
    for entry in filter(None, (status or "").split("\0")):
        if not any(PurePath(entry[3:]).is_relative_to(each) for each in provided):
            (ignored if entry.startswith("!!") else edited).append(entry[3:])
    kinds = ("uncommitted changes", edited), ("ignored files", ignored)
    lacking = [f"{kind} ({some(names, _NAMES_SHOWN)})" for kind, names in kinds if names]
    if base := base_branch(home, plan):
        tracking = f"{settings.remote or 'origin'}/{base}"
        start = tracking if git.has_commit(plan.project, tracking) else base
        ahead = git.ask(plan.project, "rev-list", "--count", "--end-of-options", f"{start}..HEAD")
        if ahead not in (None, "0"):
            lacking.append(f"commits that are not on {start} ({ahead})")
    return lacking
