"""What a confined agent may write, and what it may not even see."""

import os
import shutil
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from archond.config.credentials import credential_files
from archond.config.home import Home
from archond.config.settings import Agents
from archond.model.base import Record
from archond.model.plan import Plan
from archond.model.run import Run
from archond.workflow.workspace import git


class OwnFolder(Record, frozen=True):
    """Where a program keeps its settings, its login and its conversations."""

    variable: str
    default: str
    """Below the user's home folder."""
    login: str
    lent: tuple[str, ...]
    copied: str | None = None
    """A file that it must be able to write, and that by default lies beside the folder."""


class Loan(Record, frozen=True):
    source: Path
    target: Path
    writable: bool


@dataclass
class Access:
    """All else is read-only. The deepest rule for a path holds."""

    writable: list[Path] = field(default_factory=list)
    readable: list[Path] = field(default_factory=list)
    hidden: list[Path] = field(default_factory=list)
    opened: list[Path] = field(default_factory=list)
    """Writable by the operator's word, whatever else is said of them."""
    loans: list[Loan] = field(default_factory=list)
    shared: list[Path] = field(default_factory=list)
    """The writable folders in which we, or git, later write without looking for links."""
    trusted: list[Path] = field(default_factory=list)
    """Like a `.git`, these would be obeyed later, so the agent must not bring them about."""

    def guard(self, folder: Path, paths: Iterable[Path]) -> None:
        """Make parts of `folder` read-only. A link among them brings nothing else into sight."""
        real = (Path(os.path.realpath(path)) for path in paths)
        hidden = [path for path in self.hidden if path.is_relative_to(folder)]
        self.readable += [p for p in real if p.is_relative_to(folder) and not within(p, hidden)]

    def all_writable(self) -> list[Path]:
        return self.writable + self.opened

    def guarded(self) -> list[Path]:
        """The read-only exceptions inside what is writable."""
        return [p for p in self.readable if within(p, self.writable) and p not in self.opened]

    def hidden_exactly(self) -> list[Path]:
        """What is hidden, spelled out for a sandbox whose denials can have no exceptions."""
        visible, waiting, found = self.all_writable() + self.readable, list(self.hidden), []
        while waiting:
            path = waiting.pop()
            if not any(each.is_relative_to(path) for each in visible):
                found.append(path)
            elif path not in visible and path.is_dir():
                waiting += path.iterdir()
        return sorted(found)

    def lend(self, folder: OwnFolder, state: Path, env: Mapping[str, str]) -> None:
        """Furnish `state` as a program's own folder, from the operator's.

        The real one stays read-only: a hook planted in it would run in the operator's next session.
        """
        user = Path(env.get("HOME") or Path.home())
        moved = env.get(folder.variable)
        real = Path(moved) if moved else user / folder.default
        self.writable.append(state)
        self.loans += [
            # The login is writable because using a refresh token replaces it.
            Loan(real / name, state / name, writable=name == folder.login)
            for name in (folder.login, *folder.lent)
            if (real / name).exists()
        ]
        if folder.copied and not os.path.lexists(state / folder.copied):
            with suppress(FileNotFoundError):
                shutil.copy((real if moved else user) / folder.copied, state / folder.copied)


def access_for(home: Home, run: Run, agents: Agents) -> Access:
    """A run's own folders, and what the operator adds. Blocking."""
    plan = run.plan
    working, project = Path(plan.working_path), Path(plan.project)
    artifacts = made(run.artifacts_path)
    access = Access(
        writable=[working, artifacts, made(f"{plan.output_root}/state")],
        readable=[project] if project != working else [],
        hidden=[*_secret_places(home, plan), *spelled_out(agents.hidden)],
        opened=spelled_out(agents.writable),
        shared=[artifacts],
    )
    access.readable += [Path(run.files_path).resolve(), *spelled_out(agents.readable)]
    if project.is_relative_to(working):
        # It holds the variables and the workflows of later runs.
        access.guard(working, [project / ".archon"])
        access.trusted.append(project / ".archon")
    _allow_commits(access, working)
    return access


def made(folder: str | Path) -> Path:
    Path(folder).mkdir(mode=0o700, parents=True, exist_ok=True)
    return Path(folder).resolve()


def spelled_out(paths: Iterable[str]) -> list[Path]:
    return [Path(path).expanduser().resolve() for path in paths]


def _secret_places(home: Home, plan: Plan) -> list[Path]:
    """The home, and the files of secrets that its configuration keeps elsewhere."""
    files = [*credential_files(home), home.dotenv]
    if plan.environment and plan.environment.env_file:
        files.append(plan.cwd / Path(plan.environment.env_file).expanduser())
    root = home.path.resolve()
    return [root, *(file.resolve() for file in files if not within(file.resolve(), [root]))]


def _allow_commits(access: Access, working: Path) -> None:
    """Open what a commit in a linked worktree writes, and nothing that makes git run a program.

    A main checkout keeps its index beside its config and hooks, so there all stays read-only.
    """
    common, own = git.path_of(working, "--git-common-dir"), git.path_of(working, "--git-dir")
    if common is None or own is None:
        return
    access.readable.append(common)
    access.guard(working, filter(None, [git.path_of(working, "--git-path", "hooks")]))
    if own == common:
        return
    # Only what exists can be mounted.
    made(common / "logs")
    (own / "config.worktree").touch()
    stores = [common / name for name in ("objects", "refs", "reftable", "logs", "lfs")]
    needed = [own, *(store for store in stores if store.is_dir())]
    access.writable += needed
    access.shared += needed
    access.trusted.append(own / "modules")
    access.readable += [
        own / name for name in ("commondir", "gitdir", "config.worktree", "modules")
    ]


def within(path: Path, folders: Iterable[Path]) -> bool:
    return any(path.is_relative_to(folder) for folder in folders)
