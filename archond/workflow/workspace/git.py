"""Asking git, and telling it."""

import hashlib
import os
import subprocess
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import IO, TYPE_CHECKING

from archond.blocking.jobs import Reach
from archond.blocking.waiting import in_thread, look_at
from archond.config.home import Home
from archond.errors import Invalid

if TYPE_CHECKING:
    from archond.keeper.processes import Processes

_TIMEOUT_SECONDS = 600

# A git hook that calls `archon` passes these on, and they would aim us at the hook's repository.
_LOCATING = ("GIT_DIR", "GIT_WORK_TREE", "GIT_COMMON_DIR", "GIT_INDEX_FILE", "GIT_PREFIX")


class GitFailed(Invalid):
    pass


def call(folder: str | Path, *args: str) -> str:
    """Run a quick, local command and give its output. Blocking."""
    return os.fsdecode(exchange(folder, *args)).removesuffix("\n")


def exchange(
    folder: str | Path,
    *args: str,
    stdin: bytes | IO[bytes] = b"",
    wants_output: bool = True,
    variables: Mapping[str, str] = {},
) -> bytes:
    """As `call`, in bytes, with something to read and with more variables."""
    try:
        done = subprocess.run(
            _argv(folder, args),
            env={**_environment(os.environ), **variables},
            input=stdin if isinstance(stdin, bytes) else None,
            stdin=None if isinstance(stdin, bytes) else stdin,
            stdout=subprocess.PIPE if wants_output else subprocess.DEVNULL,
            stderr=subprocess.PIPE,
            timeout=_TIMEOUT_SECONDS,
        )
    except (OSError, subprocess.TimeoutExpired) as error:
        raise GitFailed(f"Can't run git: {error}") from error
    if done.returncode:
        raise GitFailed(f"git {args[0]} failed in {folder}: {os.fsdecode(done.stderr).strip()}")
    return done.stdout or b""


def ask(folder: str | Path, *args: str) -> str | None:
    """As `call`, for a question that git answers with "no" by failing."""
    try:
        return call(folder, *args)
    except GitFailed:
        return None


async def run(
    folder: str | Path, *args: str, processes: "Processes", env: Mapping[str, str] = os.environ
) -> bytes:
    """Run a command that may take long, as one of a run's processes, so that cancel ends it."""
    exit = await processes.run(
        _argv(folder, args),
        cwd="/",
        env=_environment(env),
        timeout=_TIMEOUT_SECONDS,
        prints_data=True,
    )
    if not exit.ok:
        raise GitFailed(f"In {folder}, git {args[0]} {exit.reason}")
    return exit.stdout


def path_of(folder: str | Path, *question: str) -> Path | None:
    """One of the repository's own folders, such as `--git-common-dir`."""
    found = ask(folder, "rev-parse", "--path-format=absolute", *question)
    return Path(found).resolve() if found else None


def repository_of(folder: str | Path) -> Path:
    """The folder that all of a repository's worktrees share."""
    return Path(call(folder, "rev-parse", "--path-format=absolute", "--git-common-dir")).resolve()


@contextmanager
def lock_of(repository: Path) -> Iterator[int]:
    """What to `flock` around changes to worktrees. Git fails if two fetch or add one at once."""
    folder = os.open(repository, os.O_RDONLY)
    try:
        yield folder
    finally:
        os.close(folder)


def has_commit(folder: str | Path, revision: str) -> bool:
    return bool(ask(folder, "rev-parse", "--verify", "--end-of-options", f"{revision}^{{commit}}"))


async def tree_state(folder: str, home: Home, processes: "Processes") -> str | None:
    """A digest that changes with any file that git does not ignore. None outside a repository.

    A checkout may hold the home, as one of dotfiles does. What we write there is no step's doing.
    """

    def locate() -> tuple[Path | None, list[Path]]:
        return path_of(folder, "--show-toplevel"), [p.resolve() for p in home.written_by_us()]

    top, ours = await look_at(Reach(folder, "top"), locate)
    if top is None:
        return None
    scope = [
        "--",
        *(f":(exclude,literal){each.relative_to(top)}" for each in ours if top in each.parents),
    ]
    status = await run(
        top, "status", "--porcelain=v2", "--branch", "-z", "-uall", *scope, processes=processes
    )
    changed = await run(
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


def _argv(folder: str | Path, args: tuple[str, ...]) -> list[str]:
    return ["git", "-C", str(folder), "--no-optional-locks", "-c", "core.fsmonitor=false", *args]


def _environment(env: Mapping[str, str]) -> dict[str, str]:
    kept = {name: value for name, value in env.items() if name not in _LOCATING}
    return kept | {"GIT_TERMINAL_PROMPT": "0"}
