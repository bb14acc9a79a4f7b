"""The worktrees that a home's runs have used, and removing those that hold nothing. Blocking."""

from collections.abc import Iterator
from pathlib import Path
from typing import Literal

from archond.config.home import Home
from archond.config.settings import run_settings
from archond.model.base import Record
from archond.system.folders import locked
from archond.workflow.workspace import git
from archond.workflow.workspace.placement import BRANCH_PREFIX, default_base, use_marker

Holding = Literal["locked", "uncommitted", "unmerged", "merged"]


class Found(Record, frozen=True):
    project: str
    path: Path
    head: str
    checked_out: str | None
    """The branch that it is on now, which a step may have changed."""
    locked: bool
    used_at: float

    @property
    def branch(self) -> str:
        """The branch that it was made with."""
        return f"{self.path.parent.name}/{self.path.name}"


def worktrees_of(home: Home, project: str) -> Iterator[Found]:
    """Only those with this home's mark: not a person's, Archon's or another home's."""
    for facts in git.worktrees_in(git.ask(project, *git.LIST_WORKTREES) or ""):
        path = Path(facts["worktree"])
        if "HEAD" in facts and path.name and (marker := use_marker(home, path)).exists():
            yield Found(
                project=project,
                path=path,
                head=facts["HEAD"],
                checked_out=facts.get("branch", "").removeprefix("refs/heads/") or None,
                locked="locked" in facts,
                used_at=marker.stat().st_mtime,
            )


def holding(home: Home, found: Found) -> Holding:
    """What would be lost with it. Only `merged` means nothing."""
    if found.locked:
        return "locked"
    changes = ("status", "--porcelain", "--untracked-files=normal", "--ignore-submodules=none")
    if found.path.exists() and git.call(found.path, *changes):
        return "uncommitted"
    unpushed = "git rev-list -1 HEAD --branches --not --remotes"
    each_submodule = ("submodule", "foreach", "--quiet", "--recursive", unpushed)
    if _has_submodules(found) and git.call(found.path, *each_submodule):
        return "unmerged"
    tips = {found.head, _tip(found) or found.head}
    return "merged" if all(_is_merged(home, found, tip) for tip in tips) else "unmerged"


def remove(home: Home, found: Found) -> bool:
    """Remove it and its branch, unless it holds work, or has been used since it was found."""
    with locked(git.repository_of(found.project)):  # As `open_worktree` locks it.
        if found not in worktrees_of(home, found.project) or holding(home, found) != "merged":
            return False
        # Git removes no worktree with submodules unless it is forced to.
        force = ["--force"] if _has_submodules(found) else []
        git.call(found.project, "worktree", "remove", *force, str(found.path))
        # This fails, rightly, if the branch is checked out elsewhere.
        git.ask(found.project, "branch", "--delete", "--force", found.branch)
        use_marker(home, found.path).unlink()
    return True


def _tip(found: Found) -> str | None:
    return git.ask(found.project, "rev-parse", "--verify", f"refs/heads/{found.branch}")


def _has_submodules(found: Found) -> bool:
    return (found.path / ".gitmodules").exists()


def _is_merged(home: Home, found: Found, commit: str) -> bool:
    """Whether a branch that is no run's has the commit, or the base has all of its changes."""
    own = [f"{BRANCH_PREFIX}*", *filter(None, [found.checked_out])]
    others = [
        *(f"--exclude={name}" for name in own),
        "--branches",
        *(f"--exclude=*/{name}" for name in own),
        "--remotes",
    ]
    if not git.call(found.project, "rev-list", "-1", commit, "--not", *others):
        return True
    settings = run_settings(home, found.project).worktree
    base = default_base(found.project, settings)
    bases = [f"refs/heads/{base}", f"refs/remotes/{settings.remote or 'origin'}/{base}"]
    return base not in (None, found.checked_out) and any(
        _was_squashed(found.project, commit, each) for each in bases
    )


def _was_squashed(project: str, commit: str, base: str) -> bool:
    """It changes something, and yet merging it would change nothing."""
    if not git.ask(project, "diff", "--name-only", f"{base}...{commit}"):
        return False
    merged = git.ask(project, "merge-tree", "--write-tree", base, commit)
    return merged == git.call(project, "rev-parse", f"{base}^{{tree}}")
