"""Reading a YAML file into a struct, when keys that it doesn't use only earn a warning."""

from collections.abc import Callable
from pathlib import Path
from typing import Any, Generic, NamedTuple, TypeVar

from archond.config.files import from_data, until_changed
from archond.config.slips import folded
from archond.errors import ConfigError, Hung, Invalid
from archond.log import log

T = TypeVar("T")


class Sifted(NamedTuple, Generic[T]):
    value: T
    data: dict[str, Any]
    """What `value` was made from."""
    warnings: list[str]
    problem: str | None = None
    """Set when the file is broken, and this is the last good version of it."""


def read_sifted(path: Path, kind: type[T]) -> Sifted[T]:
    from archond.config.yaml import read_yaml

    written = read_yaml(path)
    data, unused = _sift({} if written is None else written, kind)
    value = from_data(data, kind, where=str(path))
    for key in unused:
        log.warning("setting_unused", file=str(path), key=key)
    return Sifted(value, data, [f"{path}: the key {key!r} is not used here" for key in unused])


def last_good(kind: type[T]) -> Callable[[Path], Sifted[T]]:
    """A cached reader of optional files, for which a slip in an edit doesn't stop a daemon.

    While a file is broken or hung, it gives the last version that this process read, if any.
    """
    kept: dict[Path, Sifted[T]] = {}

    @until_changed
    def read(path: Path) -> Sifted[T]:
        try:
            kept[path] = read_sifted(path, kind) if path.exists() else Sifted(kind(), {}, [])
        except ConfigError as error:
            if path not in kept:
                raise
            log.error("settings_broken", problem=str(error))
            return fall_back(path, error)
        return kept[path]

    def fall_back(path: Path, error: Invalid) -> Sifted[T]:
        problem = f"{error}; its last good version is in force"
        return kept[path]._replace(warnings=[problem], problem=problem)

    def read_unless_hung(path: Path) -> Sifted[T]:
        try:
            return read(path)
        except Hung as error:
            if path not in kept:
                raise
            return fall_back(path, error)

    return read_unless_hung


def _sift(data: object, kind: type) -> tuple[Any, list[str]]:
    """The part of `data` that `kind` has fields for, and the dotted names of the rest.

    A key may be camelCase, as Archon writes them, or snake_case. One with no value is left out.
    """
    from msgspec import inspect

    unused: list[str] = []

    def walk(value: object, shape: inspect.Type, at: str) -> object:
        match value, shape:
            case dict(entries), inspect.StructType(fields=fields):
                known = {folded(field.encode_name): field for field in fields}
                unused.extend(f"{at}{key}" for key in entries if folded(key) not in known)
                return {
                    field.encode_name: walk(item, field.type, f"{at}{key}.")
                    for key, item in entries.items()
                    if item is not None and (field := known.get(folded(key)))
                }
            case dict(entries), inspect.DictType(value_type=inner):
                return {
                    key: walk(item, inner, f"{at}{key}.")
                    for key, item in entries.items()
                    if item is not None
                }
            case list(items), inspect.ListType(item_type=inner):
                return [walk(item, inner, f"{at}{index}.") for index, item in enumerate(items)]
            case dict(), inspect.UnionType(types=(inner, inspect.NoneType())):
                return walk(value, inner, at)
        return value

    return walk(data, inspect.type_info(kind), ""), unused
