"""Reading and writing the operator's files, with errors that name the file and the key."""

import os
import re
from collections.abc import Callable, Hashable, Iterator
from contextlib import contextmanager, suppress
from functools import lru_cache, wraps
from pathlib import Path
from typing import TypeVar

import msgspec

from archond.blocking.at_hand import NotAtHand, is_at_hand, on_the_loop, status_at_hand
from archond.errors import ConfigError
from archond.model.base import new_id
from archond.model.nesting import MAX_NESTING, is_too_deep

T = TypeVar("T")

MAX_FILE_BYTES = 32 * 1024 * 1024


def read_text(path: Path) -> str:
    """UTF-8, with or without a byte-order mark, and with any system's line ends."""
    from archond.blocking.jobs import reading  # Most short commands read no file.

    try:
        with reading(str(path), version_of(path)), path.open(encoding="utf-8-sig") as file:
            text = file.read(MAX_FILE_BYTES + 1)
    except OSError as error:
        raise ConfigError(f"Can't read {path}: {error.strerror}") from error
    except UnicodeDecodeError as error:
        raise ConfigError(f"{path} is not UTF-8", hint="save it as UTF-8") from error
    if len(text) > MAX_FILE_BYTES:
        raise ConfigError(f"{path} is larger than {MAX_FILE_BYTES // 2**20} MiB")
    return text


def read_json(path: Path, kind: type[T]) -> T:
    return from_json(read_text(path), kind, where=str(path))


def from_json(text: str | bytes | msgspec.Raw, kind: type[T], *, where: str) -> T:
    try:
        json = text.encode() if isinstance(text, str) else text
        if is_too_deep(json):
            raise ConfigError(f"{where}: nested too deeply, over {MAX_NESTING} levels")
        return msgspec.json.decode(json, type=kind)
    except (msgspec.DecodeError, UnicodeError) as error:
        raise ConfigError(f"{where}: {re.sub(r'`[$][.]', '`', str(error))}") from error


def from_data(data: object, kind: type[T], *, where: str) -> T:
    """Check parsed TOML or YAML against a struct. Going by JSON lets it hold `Raw` values."""
    return from_json(msgspec.json.encode(data), kind, where=where)


def version_of(path: str | Path) -> Hashable:
    """What changes whenever a file does. It is None for one that is missing."""
    from archond.blocking.jobs import once_for_this_look, reading

    def look() -> Hashable:
        try:
            with reading(name):
                return _version(os.stat(name))  # noqa: PTH116 - a Path costs each run more.
        except OSError:
            return None

    name = str(path)
    return once_for_this_look(name, look)


def _version(status: os.stat_result | None) -> Hashable:
    return status and (status.st_ino, status.st_size, status.st_ctime_ns)


def until_changed(read: Callable[[Path], T]) -> Callable[[Path], T]:
    """Remember what `read` made of a file for as long as the file stays as it is, or absent.

    The daemon's loop can't look at a file that is not at hand, and gets what a thread last made of
    it. The managers of triggers and notices keep the home's files fresh in that way.
    """

    @lru_cache(maxsize=1024)
    def memory(_path: Path) -> list[tuple[Hashable, T | ConfigError]]:
        return []

    @wraps(read)
    def read_current(path: Path) -> T:
        last = memory(path)
        try:
            version = _version(status_at_hand(path)) if on_the_loop() else version_of(path)
        except NotAtHand:
            version = last[0][0] if last else version_of(path)
        if last and (known := last[0])[0] == version and not _may_pass(known[1], path):
            found = known[1]
        else:
            try:
                found = read(path)
            except ConfigError as error:
                found = error
            last[:] = [(version, found)]
        if isinstance(found, ConfigError):
            raise ConfigError(found.message, hint=found.hint) from found.__cause__
        return found

    return read_current


def _may_pass(found: object, path: Path) -> bool:
    """Whether reading failed for a cause outside the file, and can be tried again here."""
    failed = isinstance(found, ConfigError) and isinstance(found.__cause__, OSError)
    return failed and (not on_the_loop() or is_at_hand(path))


def write_atomically(path: Path, text: str) -> None:
    """Replace a file, owner-only. A crash leaves the old content or the new, never a mix."""
    path = path.resolve()
    with _staged(path, text) as staged:
        staged.replace(path)


def create_once(path: Path, text: str) -> str:
    """Write a file unless it exists, and give its content. Of racing writers, one wins."""
    if not path.exists():
        with _staged(path, text) as staged, suppress(FileExistsError):
            path.hardlink_to(staged)
    return read_text(path)


def sync(path: Path) -> None:
    """Wait until a file's content, or a folder's list of names, is on disk."""
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


@contextmanager
def _staged(path: Path, text: str) -> Iterator[Path]:
    staged = path.with_name(f".{path.name}.{new_id()}")
    try:
        with os.fdopen(os.open(staged, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600), "wb") as file:
            file.write(text.encode())
            file.flush()
            os.fsync(file.fileno())
        yield staged
        sync(path.parent)
    except OSError as error:
        raise ConfigError(f"Can't write {path}: {error.strerror}") from error
    finally:
        staged.unlink(missing_ok=True)
