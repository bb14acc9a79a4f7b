"""Sorting a file's keys into those that a struct uses and those that only earn a warning."""

from typing import Any

from msgspec import inspect


def sift(data: object, kind: type) -> tuple[Any, list[str]]:
    """The part of `data` that `kind` has fields for, and the dotted names of the rest.

    A key may be camelCase, as Archon writes them, or snake_case. One with no value is left out.
    """
    unused: list[str] = []

    def walk(value: object, shape: inspect.Type, at: str) -> object:
        match value, shape:
            case dict(entries), inspect.StructType(fields=fields):
                known = {_folded(field.encode_name): field for field in fields}
                unused.extend(f"{at}{key}" for key in entries if _folded(key) not in known)
                return {
                    field.encode_name: walk(item, field.type, f"{at}{key}.")
                    for key, item in entries.items()
                    if item is not None and (field := known.get(_folded(key)))
                }
            case dict(entries), inspect.DictType(value_type=inner):
                return {key: walk(item, inner, f"{at}{key}.") for key, item in entries.items()}
            case list(items), inspect.ListType(item_type=inner):
                return [walk(item, inner, f"{at}{index}.") for index, item in enumerate(items)]
            case dict(), inspect.UnionType(types=(inner, inspect.NoneType())):
                return walk(value, inner, at)
        return value

    return walk(data, inspect.type_info(kind), ""), unused


def _folded(key: object) -> str:
    return str(key).replace("_", "").lower()
