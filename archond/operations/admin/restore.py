"""Bringing a backup back. All of it is checked first, and whatever it replaces is kept."""

import os
import shutil
import zipfile
import zlib
from contextlib import ExitStack, closing
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

from msgspec.structs import replace

from archond.config.files import read_json, sync, write_atomically
from archond.config.home import Home
from archond.config.variables import append_variables, read_env_file, variable
from archond.errors import Conflict, Invalid, Unavailable
from archond.journal import copying, homes, store
from archond.journal.sqlite import SQLite
from archond.journal.sqlite_files import SUFFIXES, rescued
from archond.model.base import View
from archond.operations import location
from archond.operations.admin import run_folders
from archond.operations.admin.backup import (
    MANIFEST,
    SET_ASIDE,
    STAGING,
    BackupManifest,
    name_for_now,
)
from archond.operations.base import Context, operation
from archond.system.locks import try_lock
from archond.system.owners import living_owners


class Restore(View, frozen=True):
    path: str
    replace: bool = False
    dry_run: bool = False


class Restored(View, frozen=True):
    backup: BackupManifest
    files: list[str]
    runs: int
    unfinished: int
    """Requests and runs that were under way at the backup, and may have gone on since."""
    journal: str | None = None
    """`sqlite`, `postgresql`, or `kept` when PostgreSQL still has it. None in a dry run."""
    set_aside: str | None = None
    url_changed: bool = False
    """Whether `.env` was given the `DATABASE_URL` of the environment in place of its own."""


@operation("backup.restore", "operator")
async def restore(context: Context, request: Restore) -> Restored:
    """Put a backup's journal, keys and configuration in this home."""
    return await context.runtime.offload(partial(_restore, context.runtime.home, request))


def _restore(home: Home, request: Restore) -> Restored:
    try:
        with ExitStack() as stack:
            if not request.dry_run:
                _lock_idle_home(home, stack)
            beside = None if request.dry_run else home.path
            staged = Home(Path(stack.enter_context(TemporaryDirectory("", STAGING, beside))))
            found = _unpack(Path(request.path), staged)
            return found if request.dry_run else _install(home, staged, found, request.replace)
    except OSError as error:
        raise Unavailable(f"Can't restore {request.path}: {error}") from error


def _lock_idle_home(home: Home, stack: ExitStack) -> None:
    home.create()
    if (lock := try_lock(home.daemon_lock)) is None:
        raise Conflict(f"A daemon serves {home.path}", hint="stop it first")
    stack.callback(os.close, lock)
    if alive := living_owners(home):
        raise Conflict(f"The process {alive[0]} is executing runs", hint="let it end first")


def _unpack(path: Path, staged: Home) -> Restored:
    try:
        with zipfile.ZipFile(path) as archive:
            for name in (MANIFEST, staged.journal.name):
                archive.getinfo(name)
            of_runs = []
            for member in archive.infolist():
                if member.filename.startswith(f"{staged.workspaces.name}/"):
                    of_runs.append(member)
                else:
                    executable = member.is_dir() or member.external_attr >> 16 & 0o100
                    Path(archive.extract(member, staged.path)).chmod(0o700 if executable else 0o600)
            run_folders.unpack(archive, of_runs, staged)
    except (zipfile.BadZipFile, zlib.error, EOFError, KeyError, NotImplementedError) as error:
        raise Invalid(f"{path} is damaged, or is no backup of archond: {error}") from error
    manifest = read_json(staged.path / MANIFEST, BackupManifest)
    (staged.path / MANIFEST).unlink()

    with closing(SQLite(staged.journal)) as journal:
        journal.check()
        if not copying.journal_id(journal):
            raise Invalid(f"{path} holds no journal")
        store.migrate(journal, staged)
        runs, unfinished = store.read(journal, copying.census)
    files = (each for each in staged.path.rglob("*") if each.is_file() and each != staged.journal)
    own = (each for each in files if not each.is_relative_to(staged.workspaces))
    names = sorted(str(each.relative_to(staged.path)) for each in own)
    return Restored(manifest, names, runs, unfinished)


def _install(home: Home, staged: Home, found: Restored, may_replace: bool) -> Restored:
    _require_unused_home_id(home, staged, Path(found.backup.home))
    journal = [home.journal.name + end for end in SUFFIXES] + [rescued(home.journal).name]
    in_the_way = [name for name in (*journal, *found.files) if os.path.lexists(home.path / name)]
    precious = ["a journal"] if home.store.exists() else sorted(set(in_the_way) - {"home-id"})
    if precious and not may_replace:
        raise Conflict(
            f"{home.path} already has {', '.join(precious[:5])}",
            hint="pass --replace, which keeps the present files in a folder of the home",
        )

    configured = staged if staged.dotenv.exists() else home
    url = variable(configured, "DATABASE_URL")
    kind, store_name = _to_postgres(staged, url) if url else (store.EMBEDDED, store.EMBEDDED)
    if url and (read_env_file(configured.dotenv).get("DATABASE_URL") or url) != url:
        # The other database may have the same journal, so nothing would notice the return to it.
        append_variables(configured.dotenv, {"DATABASE_URL": url})
        found = replace(found, url_changed=True)
    aside = home.path / f"{SET_ASIDE}{name_for_now()}"
    # The journal goes first and comes last, so the next command reports a restore that was cut off.
    for name in in_the_way:
        _move(home.path / name, aside / name)
    write_atomically(home.store, store_name)
    for name in found.backup.run_folders or ():
        # What is still in the home is newer.
        if os.path.lexists(staged.path / name) and not os.path.lexists(home.path / name):
            _move(staged.path / name, home.path / name)
    for name in (*found.files, *([] if url else [home.journal.name])):
        sync(staged.path / name)
        _move(staged.path / name, home.path / name)
    return replace(found, journal=kind, set_aside=str(aside) if in_the_way else None)


def _require_unused_home_id(home: Home, staged: Home, origin: Path) -> None:
    """Of two homes with one id, each would take the other's owners for dead, and stop steps."""
    if (
        staged.id_file.exists()
        and origin != home.path.resolve()
        and location.local_original(staged, str(origin))
    ):
        raise Conflict(
            f"The backup's own home {origin} is still on this machine",
            hint="restore it there, or check the backup with --dry-run",
        )


def _to_postgres(staged: Home, url: str) -> tuple[str, str]:
    """Copy the backup's journal to PostgreSQL, unless this home's is still there.

    That one is newer than the backup's, and other hosts may use it.
    """
    with closing(SQLite(staged.journal)) as source, closing(store.connect_to(url)) as target:
        journal_id = store.migrate(source, staged)
        if not (survived := copying.journal_id(target) == journal_id):
            copying.copy(source, target, source.tables())
        if location.is_served(staged, target):
            raise Conflict("The daemon of the backup's own home is running", hint="stop it first")
        store.migrate(target, staged)  # One that survived may be of an earlier version.
        # To restore is to say that the home is here now, on whatever machine it was.
        store.commit(target, partial(homes.forget_machine, home_id=staged.id))
        return "kept" if survived else "postgresql", store.store_name(target, journal_id)


def _move(path: Path, to: Path) -> None:
    to.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    shutil.move(path, to)
    sync(to.parent)
