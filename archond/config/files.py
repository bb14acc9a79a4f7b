"""Reading and writing the operator's files, with errors that name the file and the key."""

import os
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import lru_cache, wraps
from pathlib import Path
from typing import TypeVar

import msgspec

from archond.errors import ConfigError
from archond.model.base import new_id

T = TypeVar("T")

MAX_FILE_BYTES = 32 * 1024 * 1024


def read_text(path: Path) -> str:
    """UTF-8, with or without a byte-order mark, and with any system's line ends."""
    try:
        with path.open(encoding="utf-8-sig") as file:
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
        return msgspec.json.decode(text, type=kind)
    except RecursionError as error:
        raise ConfigError(f"{where}: nested too deeply") from error
    except (msgspec.DecodeError, UnicodeError) as error:
        raise ConfigError(f"{where}: {re.sub(r'`[$][.]', '`', str(error))}") from error


def from_data(data: object, kind: type[T], *, where: str) -> T:
    """Check parsed TOML or YAML against a struct. Going by JSON lets it hold `Raw` values."""
    return from_json(msgspec.json.encode(data), kind, where=where)


def until_changed(read: Callable[[Path], T]) -> Callable[[Path], T]:
    """Remember what `read` made of a file for as long as the file stays as it is, or absent."""

    @lru_cache(maxsize=256)
    def read_version(path: Path, _version: object) -> T:
        return read(path)

    @wraps(read)
    def read_current(path: Path) -> T:
        try:
            stat = path.stat()
        except OSError:
            return read_version(path, None)
        return read_version(path, (stat.st_ino, stat.st_size, stat.st_ctime_ns))

    return read_current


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
