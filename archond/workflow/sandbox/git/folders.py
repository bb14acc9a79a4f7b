"""The real repository of a run's folder: where its parts are, and what it holds. Blocking."""

import os
from collections.abc import Iterator
from pathlib import Path
from typing import IO

from archond.model.base import Record
from archond.workflow.sandbox.git import config
from archond.workflow.sandbox.git.config import Setting
from archond.workflow.workspace import git

SYMBOLIC = "ref: "


class GitFolders(Record, frozen=True):
    top: Path
    common: Path
    """What all of its worktrees share."""
    own: Path
    """This checkout's: `common` itself, or one of its `worktrees`."""
    hooks: Path

    @classmethod
    def of(cls, working: Path) -> "GitFolders | None":
        questions = ("--show-toplevel", "--git-common-dir", "--git-dir", "--git-path", "hooks")
        found = git.ask(working, "rev-parse", "--path-format=absolute", *questions)
        return cls(*(Path(line).resolve() for line in found.split("\n"))) if found else None

    def git(
        self,
        *args: str,
        stdin: bytes | IO[bytes] = b"",
        wants_output: bool = True,
        index: Path | None = None,
    ) -> str:
        """Neither a hook nor a `.git` that the agent left comes into play."""
        switched_off = {
            "GIT_CONFIG_COUNT": "1",
            "GIT_CONFIG_KEY_0": "core.hooksPath",
            "GIT_CONFIG_VALUE_0": os.devnull,
        }
        places = {"GIT_DIR": str(self.own)} | ({"GIT_INDEX_FILE": str(index)} if index else {})
        said = git.exchange(
            self.top, *args, stdin=stdin, wants_output=wants_output, variables=places | switched_off
        )
        return os.fsdecode(said)

    def refs(self) -> dict[str, str]:
        """Each name, HEAD included, with its object or with `ref: ` and another name."""
        lines = self.git("for-each-ref", "--format=%(refname) %(objectname) %(symref)").split("\n")
        rows = (line.split(" ") for line in lines[:-1])
        refs = {name: SYMBOLIC + target if target else oid for name, oid, target in rows}
        return refs | {"HEAD": self.head()}

    def head(self) -> str:
        if not self.has_reftable and not (self.own / "HEAD").is_symlink():
            return os.fsdecode((self.own / "HEAD").read_bytes()).strip()
        try:
            return SYMBOLIC + self.git("symbolic-ref", "HEAD").strip()
        except git.GitFailed:
            return self.git("rev-parse", "HEAD").strip()

    def head_commit(self) -> str | None:
        """None on a branch that has none yet."""
        return self.git("rev-list", "--ignore-missing", "-1", "HEAD", "--").strip() or None

    def heads(self) -> dict[Path, str]:
        """The HEAD of each checkout by its folder, the main one first."""
        found = {}
        for fields in git.worktrees_in(self.git(*git.LIST_WORKTREES)):
            head = SYMBOLIC + fields["branch"] if "branch" in fields else fields.get("HEAD", "")
            found[Path(fields["worktree"])] = head
        return found

    def settings_in(self, content: bytes) -> list[Setting]:
        """Of a config file that may be untrusted."""
        words = ("config", "--file=-", "--no-includes", "--list", "-z")
        return [*map(config.parse, self.git(*words, stdin=content).split("\0")[:-1])]

    def modules(self) -> Iterator[Path]:
        """The git folders of its submodules, whose names may have slashes."""
        for parent, folders, files in os.walk(self.own / "modules"):
            if "HEAD" in files:
                folders.clear()
                yield Path(parent)

    @property
    def has_reftable(self) -> bool:
        """Then its refs and their logs are in no files of their own."""
        return (self.common / "reftable").is_dir()


class GitSettings(Record, frozen=True):
    """All that holds in one folder, with the files that others include read in."""

    machines: list[Setting]
    operators: list[Setting]
    repositorys: list[Setting]
    files: set[Path]
    """Those that others include."""

    @classmethod
    def of(cls, folder: Path) -> "GitSettings":
        listed = git.ask(folder, "config", "--list", "-z", "--show-scope", "--show-origin") or ""
        words, found = listed.split("\0")[:-1], cls([], [], [], set())
        for scope, origin, entry in zip(words[::3], words[1::3], words[2::3], strict=True):
            setting = config.parse(entry)
            if setting.key.startswith(("include.", "includeif.")):
                # Whether or not it exists yet.
                beside = _including(folder, origin.removeprefix("file:")).parent
                found.files.add(beside / os.path.expanduser(setting.value))  # noqa: PTH111
            elif scope == "system":
                found.machines.append(setting)
            elif scope == "global":
                found.operators.append(setting)
            elif scope in ("local", "worktree"):
                found.repositorys.append(setting)
        return found

    def value(self, key: str, default: str = "") -> str:
        return dict(self.machines + self.operators + self.repositorys).get(key, default)

    def sources(self) -> list[Path]:
        """The files outside git's folder in which the operator could change them."""
        home, chosen = Path.home(), os.environ.get("GIT_CONFIG_GLOBAL")
        usual = Path(os.environ.get("XDG_CONFIG_HOME") or home / ".config", "git/config")
        return [*self.files, *([Path(chosen)] if chosen else [home / ".gitconfig", usual])]

    def remotes(self) -> list[config.Remote]:
        return config.remotes(self.operators + self.repositorys)


def _including(folder: Path, origin: str) -> Path:
    """Git names a file of settings from the repository's top, wherever in it git was asked."""
    return next(filter(Path.exists, (up / origin for up in (folder, *folder.parents))), folder)
