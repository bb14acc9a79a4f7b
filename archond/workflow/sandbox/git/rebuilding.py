"""Keeping a repository that an agent made, by `git init`, `clone` or `submodule`. Blocking.

Its git folder is as untrusted as a view, and is read in the same way: what may carry over is told
to a new, empty repository, which then takes its place.
"""

import errno
import os
import re
import shutil
import tempfile
from collections.abc import Mapping
from pathlib import Path

from archond.errors import Invalid
from archond.model.base import new_id
from archond.system.folders import opened
from archond.workflow.sandbox.git import config, index
from archond.workflow.sandbox.git.carrying import CarryOver
from archond.workflow.sandbox.git.config import Remote, Setting
from archond.workflow.sandbox.git.folders import GitFolders
from archond.workflow.sandbox.git.objects import bring_objects
from archond.workflow.sandbox.git.pointers import named_by
from archond.workflow.sandbox.git.reading import read_files
from archond.workflow.workspace import git

_SET_BY_INIT = re.compile(
    r"core\.(repositoryformatversion|filemode|bare|logallrefupdates|ignorecase|symlinks|worktree"
    r"|precomposeunicode)"
)
_OF_A_REMOTE = re.compile(r"remote\.(?P<name>\w[\w.-]*)\.(?P<key>url|fetch)")


def source_of(place: Path, aside: Path, moved: Mapping[Path, Path]) -> Path:
    """The git folder for the `.git` that was at `place`, and is now `aside`.

    A submodule's is a file that names one. `moved` says where the git folders are that the agent
    could write, by the names that it knew them by. No other is read: it may be hidden from it.
    """
    found = aside
    target = named_by(place, aside)
    if target and (above := next((each for each in target.parents if each in moved), None)):
        found = moved[above] / target.relative_to(above)
    if not os.path.isdir(found) or Path(os.path.realpath(found)) != found:  # noqa: PTH112
        raise Invalid("it leads to another git folder")
    return found


def rebuild(source: Path, place: Path, private: Path, *, keeps_remotes: bool) -> list[str]:
    """Say what was left behind. Git works in `private`, where no agent can get in its way."""
    files, index_time = read_files(source, "")
    if "commondir" in files or os.path.lexists(source / "objects/info/alternates"):
        raise Invalid("it borrows its objects")
    with tempfile.TemporaryDirectory(dir=private) as top:
        git.call(top, "init", "-q", "--template=")
        folder = Path(top, ".git")
        fresh = GitFolders(Path(top), folder, folder, folder / "hooks")
        fresh.hooks.mkdir()  # Their installers expect it.
        settings = fresh.settings_in(files.get("config", b""))
        if any(key.endswith(".promisor") for key, _ in settings):
            raise Invalid("it is a partial clone")
        remotes = _remotes(settings) if keeps_remotes else []
        with (folder / "config").open("ab") as file:
            file.write(config.as_file(remotes))
        usual = [each for each in settings if _SET_BY_INIT.fullmatch(each.key)]
        before = {path: content for path, content in files.items() if path.endswith(".sample")}
        before["HEAD"] = os.fsencode(fresh.head())
        before["config"] = config.as_file([*usual, *remotes])

        bring_objects(source, fresh)
        index.bring_shared_halves(fresh, files, "")
        carried = CarryOver(fresh, "", held=None)
        carried.apply(before, files, index_time)
        if carried.problems:
            raise Invalid(carried.problems[0])
        _move(folder, place)
    return carried.notes


def _move(folder: Path, place: Path) -> None:
    try:
        folder.rename(place)
    except OSError as error:
        if error.errno != errno.EXDEV:
            raise
        staged = f".git.new-{new_id()[:8]}"
        with opened(Path("/"), str(place.parent)) as parent:
            try:
                _copy(folder, parent, staged)
                os.rename(staged, place.name, src_dir_fd=parent, dst_dir_fd=parent)
            finally:
                shutil.rmtree(staged, ignore_errors=True, dir_fd=parent)


def _copy(source: Path, parent: int, name: str) -> None:
    """By descriptors, or an agent beside this one could lead the copy elsewhere with a link."""
    status = source.stat()
    if source.is_dir():
        os.mkdir(name, dir_fd=parent)
        with opened(parent, name) as folder:
            for entry in source.iterdir():
                _copy(entry, folder, entry.name)
        return
    created = os.open(name, os.O_WRONLY | os.O_CREAT | os.O_EXCL, status.st_mode, dir_fd=parent)
    with os.fdopen(created, "wb") as copy, source.open("rb") as file:
        shutil.copyfileobj(file, copy)
        copy.flush()
        os.utime(created, ns=(status.st_atime_ns, status.st_mtime_ns))


def _remotes(settings: list[Setting]) -> list[Setting]:
    """Not those that are folders, whose hooks a later push would run, or programs."""
    parts = [(part, each) for each in settings if (part := _OF_A_REMOTE.fullmatch(each.key))]
    local = {p["name"] for p, each in parts if p["key"] == "url" and not _is_server(each.value)}
    return [each for part, each in parts if part["name"] not in local]


def _is_server(url: str) -> bool:
    """By a transport of git's own: any other scheme is the name of a program."""
    remote = Remote(url)
    return bool(remote.host) and (remote.uses_ssh or url.startswith(("https://", "http://")))
