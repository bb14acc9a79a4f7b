"""Git links a worktree and its repository by absolute paths, which a moved or copied home spoils.

Blocking.
"""

from pathlib import Path

from archond.config.home import Home
from archond.log import log
from archond.workflow.workspace import git
from archond.workflow.workspace.placement import BRANCH_PREFIX

_REPOSITORY = "--git-common-dir"


def relink(home: Home, project: str, was: str) -> None:
    """Tell a repository where the worktrees of the home that was at `was` are now."""
    if not Path(project, ".git").exists():
        return
    old_workspaces = Path(was, home.workspaces.name).resolve()
    repository = git.path_of(project, _REPOSITORY)
    moved = [path for path in _worktrees(home) if git.path_of(path, _REPOSITORY) == repository]
    try:
        if moved:
            git.call(project, "worktree", "repair", *map(str, moved))
        # A backup holds no worktrees. Git must forget them before their branches can be used again.
        for facts in git.worktrees_in(git.call(project, *git.LIST_WORKTREES)):
            path = Path(facts["worktree"])
            if path.is_relative_to(old_workspaces) and not path.exists():
                git.call(project, "worktree", "remove", "--force", str(path))
    except git.GitFailed as error:
        log.warning("worktrees_not_relinked", project=project, error=str(error))


def unlink_copies(home: Home) -> None:
    """Make a copied home's worktrees plain folders, or git would act on the original's in them."""
    for path in _worktrees(home):
        if path.is_relative_to(home.path.resolve()):  # Through a link, it is the original's own.
            (path / ".git").unlink()


def _worktrees(home: Home) -> list[Path]:
    links = home.workspaces.glob(f"*/*/worktrees/{BRANCH_PREFIX}*/.git")
    return [link.parent.resolve() for link in links if link.is_file()]
