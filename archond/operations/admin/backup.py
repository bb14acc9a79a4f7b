"""A home's journal, keys and configuration as one zip file, with what its runs need to go on.

The journal in it is always a SQLite file, so a backup of either store can be restored to either.
"""

import zipfile
from collections.abc import Iterator
from contextlib import closing, suppress
from fnmatch import fnmatch
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import msgspec

from archond import __version__, clock
from archond.config.credentials import credential_files, sources_file
from archond.config.files import read_text, sync
from archond.config.home import Home
from archond.errors import ConfigError, Conflict, Invalid, Unavailable
from archond.journal import copying, schema, store
from archond.journal.sqlite import SQLite
from archond.model.base import View
from archond.operations.admin import run_folders
from archond.operations.base import Context, operation
from archond.triggers.file import read_triggers

MANIFEST = "archond-backup.json"
STAGING = ".archond-backup-"
SET_ASIDE = "before-restore-"

# At the top of a home. `archon.db` is Archon's own.
_LEFT_OUT = (
    "run",
    "logs",
    "workspaces",
    "worktrees",
    "store",
    "moved-to",
    "archond.db*",
    "archon.db*",
)
_LEFT_OUT_ANYWHERE = (f"{STAGING}*", f"{SET_ASIDE}*")


class BackupManifest(View, frozen=True):
    version: str
    made_at: clock.Timestamp
    home: str
    run_folders: list[str] | None = None
    """None in a backup of 0.1.0, which kept none."""


class BackUp(View, frozen=True):
    path: str
    """A new file, or a folder to put one in."""


class BackedUp(View, frozen=True):
    path: str
    size: int
    files: list[str]
    left_out: list[str]
    """What the configuration names outside the home."""
    unreadable: list[str]
    """What steps have left, and the daemon's account may not read."""


@operation("backup.make", "operator")
async def back_up(context: Context, request: BackUp) -> BackedUp:
    """Copy one moment of the journal, and the home's keys and configuration, to a new file."""
    return await context.runtime.offload(
        partial(_back_up, context.runtime.home, Path(request.path))
    )


def name_for_now() -> str:
    return clock.now().replace("-", "").replace(":", "").replace(".", "")


def _back_up(home: Home, path: Path) -> BackedUp:
    if not home.store.exists():
        raise Invalid(f"{home.path} has no journal to back up", hint="check ARCHON_HOME")
    try:
        if path.is_dir():
            path /= f"archond-backup-{name_for_now()}.zip"
        if path.exists():
            raise Conflict(f"{path} exists", hint="name a new file, or a folder")
        files = sorted(_files_in(home.path))
        with TemporaryDirectory(prefix=STAGING, dir=path.parent) as staging:
            journal, staged = Path(staging, home.journal.name), Path(staging, "backup.zip")
            folders = run_folders.needed(home, _snapshot(home, journal))
            staged.touch(mode=0o600)
            with zipfile.ZipFile(
                staged, "w", zipfile.ZIP_DEFLATED, compresslevel=1, strict_timestamps=False
            ) as archive:
                origin = str(home.path.resolve())
                manifest = BackupManifest(__version__, clock.now(), origin, folders)
                archive.writestr(MANIFEST, msgspec.json.encode(manifest))
                archive.write(journal, journal.name)
                for name in files:
                    archive.write(home.path / name, name)
                unread = [each for top in folders for each in run_folders.pack(archive, home, top)]
            sync(staged)
            staged.replace(path)
        sync(path.parent)
    except OSError as error:
        raise Unavailable(f"Can't write the backup {path}: {error}") from error
    return BackedUp(str(path), path.stat().st_size, files, sorted(_named_outside(home)), unread)


def _snapshot(home: Home, path: Path) -> list[str]:
    """Copy the journal, and give the ids of the runs that can go on from the copy.

    It is not migrated, so a backup that is made first thing after an install is still a way back.
    """
    if read_text(home.store).strip() == store.EMBEDDED:
        store.require_embedded(home)
        with closing(SQLite(home.journal)) as journal:
            journal.copy_to(path)
    else:
        with closing(store.connect(home)) as shared, closing(SQLite(path)) as copy:
            version = store.own_schema(home, shared).version
            store.commit(copy, partial(schema.apply_missing, up_to=version))
            copying.copy(shared, copy, copy.tables())
    with closing(SQLite(path)) as copy:
        copy.check()
        return store.read(copy, copying.resumable_runs)


def _files_in(folder: Path, above: tuple[Path, ...] = (), prefix: str = "") -> Iterator[str]:
    """Links are followed, since configuration often lives among a person's dotfiles."""
    if (real := folder.resolve()) in above:
        return
    patterns = _LEFT_OUT_ANYWHERE + (() if above else _LEFT_OUT)
    for path in folder.iterdir():
        if any(fnmatch(path.name, pattern) for pattern in patterns):
            continue
        if path.is_dir():
            yield from _files_in(path, (*above, real), f"{prefix}{path.name}/")
        elif path.is_file() and not _is_backup(path):
            yield prefix + path.name


def _is_backup(path: Path) -> bool:
    """One that is kept in the home would otherwise double the size of each that follows."""
    with path.open("rb") as file:
        head = file.read(64)
    return head.startswith(b"PK") and MANIFEST.encode() in head


def _named_outside(home: Home) -> set[str]:
    named: list[str | Path | None] = [sources_file(home)]
    with suppress(ConfigError):
        config = read_triggers(home)
        named += [path for binding in config.bindings.values() for path in binding.env_files]
        named += credential_files(home)
    paths = (Path(name).expanduser() for name in named if name)
    return {str(path) for path in paths if not path.is_relative_to(home.path)}
