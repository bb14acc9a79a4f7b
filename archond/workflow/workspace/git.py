"""Asking git, and telling it."""

import os
import subprocess
from collections.abc import Mapping
from pathlib import Path
from typing import IO, TYPE_CHECKING

from archond.errors import Invalid

if TYPE_CHECKING:
    from archond.keeper.processes import Processes

LIST_WORKTREES = ("worktree", "list", "--porcelain", "-z")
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


def has_commit(folder: str | Path, revision: str) -> bool:
    return bool(ask(folder, "rev-parse", "--verify", "--end-of-options", f"{revision}^{{commit}}"))


def worktrees_in(listing: str) -> list[dict[str, str]]:
    """The facts of each, from what `LIST_WORKTREES` prints. The main one is first."""
    entries = listing.split("\0\0")[:-1]
    return [dict(fact.partition(" ")[::2] for fact in entry.split("\0")) for entry in entries]


def _argv(folder: str | Path, args: tuple[str, ...]) -> list[str]:
    return ["git", "-C", str(folder), "--no-optional-locks", "-c", "core.fsmonitor=false", *args]


def _environment(env: Mapping[str, str]) -> dict[str, str]:
    kept = {name: value for name, value in env.items() if name not in _LOCATING}
    return kept | {"GIT_TERMINAL_PROMPT": "0"}
