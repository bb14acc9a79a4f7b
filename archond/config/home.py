"""ARCHON_HOME: where each file lives."""

import os
import pwd
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property, lru_cache
from pathlib import Path

from archond.config.files import create_once
from archond.errors import ConfigError
from archond.model.base import new_id


class Home:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.journal = path / "archond.db"
        self.store = path / "store"
        self.id_file = path / "home-id"
        self.moved_to = path / "moved-to"
        self.triggers = path / "triggers.toml"
        self.settings = path / "config.yaml"
        self.dotenv = path / ".env"
        self.logs = path / "logs"
        self.workspaces = path / "workspaces"
        self.users = path / "users"
        self.plugins = path / "plugins"
        self.run = path / "run"
        self.last_good_triggers = self.run / "triggers.last-good.toml"
        self.owners = self.run / "owners"
        self.records = self.run / "records"
        self.control_socket = self.run / "control.sock"
        self.daemon_lock = self.run / "daemon.lock"

    @classmethod
    def from_environment(cls) -> "Home":
        return cls(Path(os.environ.get("ARCHON_HOME") or "~/.archon").expanduser().absolute())

    def create(self) -> None:
        try:
            for folder in (self.path, self.run, self.owners, self.logs, self.workspaces):
                folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        except OSError as error:
            raise ConfigError(
                f"Can't create {error.filename}: {error.strerror}",
                hint="set ARCHON_HOME to a folder that you can write",
            ) from error

    def detached_log(self, run_id: str) -> Path:
        return self.logs / f"trigger-run-{run_id}.log"

    def keeper_sockets(self) -> list[Path]:
        """Each build of archon has its own."""
        return list(self.run.glob("keeper-*.sock"))

    def written_by_us(self) -> list[Path]:
        """What changes while runs execute, as opposed to the operator's files."""
        journal = [Path(f"{self.journal}{suffix}") for suffix in ("", "-wal", "-shm")]
        return [*journal, self.run, self.logs, self.workspaces]

    @contextmanager
    def short_path(self, socket: Path) -> Iterator[str]:
        """A socket's address holds about 100 bytes, so reach a deep home through a link."""
        if len(bytes(socket)) < 100:
            yield str(socket)
            return
        import tempfile

        with tempfile.TemporaryDirectory(dir="/tmp") as folder:
            Path(folder, "run").symlink_to(self.run)
            yield f"{folder}/run/{socket.name}"

    @cached_property
    def real_workspaces(self) -> Path:
        return self.workspaces.resolve()

    @cached_property
    def id(self) -> str:
        """Tells this home's runs, checkouts and locks from those of others in a shared journal."""
        self.create()
        return create_once(self.id_file, new_id()).strip()


@lru_cache(maxsize=1024)  # Making and hashing a path costs each run more than looking at the file.
def project_file(project: str, name: str) -> Path:
    return Path(project, ".archon", name)


def project_root(folder: Path) -> Path:
    """The main folder of the repository around `folder`, or `folder` itself outside one."""
    folder = folder.resolve()
    for candidate in (folder, *folder.parents):
        marker = candidate / ".git"
        if marker.is_dir():
            return candidate
        if marker.is_file():
            # A linked worktree points at `<main>/.git/worktrees/<name>`; a submodule does not.
            target = os.fsdecode(marker.read_bytes()).removeprefix("gitdir:").strip()
            main, linked, _ = str((candidate / target).resolve()).rpartition("/.git/worktrees/")
            return Path(main) if linked else candidate
    return folder


def cli_identity() -> str:
    """The name of the person at this command."""
    named = os.environ.get("ARCHON_USER_ID") or os.environ.get("USER")
    return named or pwd.getpwuid(os.getuid()).pw_name
