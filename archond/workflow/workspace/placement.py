"""Where a run will work, as decided at its preparation."""

import hashlib
import os
import re
from functools import lru_cache, partial
from pathlib import Path

from msgspec import structs

from archond.blocking.jobs import once_for_this_look
from archond.config.files import until_changed
from archond.config.home import Home, project_root
from archond.config.settings import Worktrees, run_settings
from archond.errors import Invalid
from archond.model.base import Record
from archond.model.binding import DefaultIsolation, InPlace, Isolation, Worktree
from archond.model.plan import Plan
from archond.workflow.workspace import git

BRANCH_PREFIX = "archon/task-"

_SLUG_LENGTH = 50
_OWNER_AND_NAME = re.compile(r"[^/].*[:/]([\w-][\w.-]*/[\w-][\w.-]*?)(?:\.git)?/?", re.ASCII)


class Placement(Record, frozen=True):
    """The fields of a `Plan` that say where."""

    project: str
    cwd: str
    working_path: str
    output_root: str
    checkout: str | None
    worktree: Worktree | None


def decide_placement(
    home: Home,
    isolation: Isolation | None,
    *,
    cwd: str,
    workflow_name: str,
    run_id: str,
    worktree_enabled: bool | None,
    mutates_checkout: bool,
) -> Placement:
    located = once_for_this_look(("folder", cwd), partial(_locate, home, cwd))
    folder, project, versioned, root = located
    worktree = _wanted(isolation, worktree_enabled, versioned=versioned)
    working_path = folder
    if worktree:
        if not versioned:
            raise Invalid(f"A worktree needs a git repository, and {cwd} is in none")
        for name in (worktree.from_branch, worktree.base_override):
            if name and name.startswith("-"):
                raise Invalid(f"{name!r} is not the name of a branch")
        branch = branch_name(worktree.branch or f"{workflow_name[:41]}-{run_id[:8]}")
        worktree = structs.replace(worktree, branch=branch)
        working_path = worktrees_folder(home, project) / branch
    return Placement(
        project=str(project),
        cwd=str(folder),
        working_path=str(working_path),
        output_root=root,
        checkout=str(working_path) if mutates_checkout else None,
        worktree=worktree,
    )


def _locate(home: Home, cwd: str) -> tuple[Path, Path, bool, str]:
    """The real folder, its project, whether that is a repository, and its `output_root`."""
    if not os.path.isdir(cwd):  # noqa: PTH112 (unlike Path.is_dir, it never raises)
        raise Invalid(f"The folder {cwd} does not exist")
    folder = Path(cwd).resolve()
    project = project_root(folder)
    return folder, project, (project / ".git").exists(), output_root(home, project)


def base_branch(home: Home, plan: Plan) -> str | None:
    override = plan.worktree and plan.worktree.base_override
    return override or default_base(plan.project, run_settings(home, plan.project).worktree)


def default_base(project: str, settings: Worktrees) -> str | None:
    """The configured branch, else the remote's default, else the one checked out."""
    if settings.base_branch or not Path(project, ".git").exists():
        return settings.base_branch
    remote = settings.remote or "origin"
    holders = ("HEAD", f"refs/remotes/{remote}/HEAD", "reftable/tables.list")
    return _detect_base(project, remote, *(_version(f"{project}/.git/{each}") for each in holders))


def branch_name(label: str) -> str:
    """Archon's name for a checkout. A digest keeps apart labels that lose letters on the way."""
    label = label.removeprefix(BRANCH_PREFIX)
    slug = re.sub(r"[^a-z0-9]+", "-", label.lower()).strip("-")
    if not slug or len(slug) > _SLUG_LENGTH or not label.isascii():
        slug = f"{slug[: _SLUG_LENGTH - 9].rstrip('-')}-{_digest(label)}".lstrip("-")
    return BRANCH_PREFIX + slug


def output_root(home: Home, project: Path) -> str:
    """The folder of a project's artifacts, logs, state and worktrees."""
    return f"{home.workspaces}/{_workspace_name(project / '.git/config')}"


def worktrees_folder(home: Home, project: Path) -> Path:
    inside = run_settings(home, str(project)).worktree.path
    if inside is None:
        return Path(output_root(home, project), "worktrees").resolve()
    folder = (project / inside).resolve()
    if not folder.is_relative_to(project):
        raise Invalid(f"worktree.path {inside!r} leads out of {project}")
    return folder


def use_marker(home: Home, worktree: Path) -> Path:
    """A file beside a worktree, touched whenever one of this home's runs opens it."""
    return worktree.with_name(f".{worktree.name}.{home.id}")


def _wanted(
    isolation: Isolation | None, enabled: bool | None, *, versioned: bool
) -> Worktree | None:
    match isolation, enabled:
        case Worktree(), False:
            raise Invalid(
                "The workflow sets worktree.enabled: false, but a worktree was asked for",
                hint="run it in place",
            )
        case InPlace(), True:
            raise Invalid(
                "The workflow sets worktree.enabled: true, but was asked to run in place",
                hint="let it have a worktree",
            )
        case Worktree() as chosen, _:
            return chosen
        case DefaultIsolation(), None:
            return Worktree() if versioned else None
    return Worktree() if enabled else None


@until_changed
def _workspace_name(config: Path) -> str:
    """`owner/name` of the origin, as in Archon. Else the path, since folder names repeat."""
    project = config.parents[1]
    versioned = config.parent.exists()
    origin = git.ask(project, "config", "--get", "remote.origin.url") if versioned else None
    if origin and ":" in origin and (hosted := _OWNER_AND_NAME.fullmatch(origin)):
        return hosted[1]
    name = re.sub(r"[^\w-]+", "-", project.name, flags=re.ASCII)[:_SLUG_LENGTH]
    return f"{'_local' if versioned else '_folder'}/{name}-{_digest(str(project))}"


@lru_cache(maxsize=256)
def _detect_base(project: str, remote: str, *_versions: int | None) -> str | None:
    for prefix, head in (
        (f"refs/remotes/{remote}/", f"refs/remotes/{remote}/HEAD"),
        ("refs/heads/", "HEAD"),
    ):
        if target := git.ask(project, "symbolic-ref", head):
            return target.removeprefix(prefix)
    return None


def _version(path: str) -> int | None:
    try:
        return os.stat(path).st_ctime_ns  # noqa: PTH116 (on every run's path)
    except OSError:
        return None


def _digest(text: str) -> str:
    return hashlib.sha256(os.fsencode(text)).hexdigest()[:8]
