"""Options made from the fields of triggers.toml's tables that are marked with `flag`."""

from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import asyncclick as click
from msgspec import Struct, inspect

from cli.support.invocation import flags


def key_options(tables: Mapping[str, type[Struct]]) -> list[click.Option]:
    """One option for each marked key. Unless all of the tables have it, its help says which do."""
    owners: dict[str, dict[str, inspect.Metadata]] = {}
    for name, table in tables.items():
        for key, marked in _marked_keys(table):
            owners.setdefault(key, {})[name] = marked

    options = []
    for key, by_table in owners.items():
        sharers: dict[str, list[str]] = {}
        for name, marked in by_table.items():
            sharers.setdefault((marked.extra_json_schema or {})["description"], []).append(name)
        text = " ".join(
            text if len(names) == len(tables) else f"{' or '.join(names).capitalize()}: {text}"
            for text, names in sharers.items()
        )
        options.append(_option(key, marked, text))
    return options


def given_keys(options: list[click.Option], values: Mapping[str, Any]) -> dict[str, Any]:
    """What was typed for these options, by key. It is None for an option that was not given."""
    return {str(option.name): _as_toml(values[str(option.name)]) for option in options}


def absolute(path: Path) -> str:
    return str(flags.folder / path.expanduser())


def _marked_keys(table: type[Struct]) -> Iterator[tuple[str, inspect.Metadata]]:
    described = inspect.type_info(table)
    assert isinstance(described, inspect.StructType)
    for field in described.fields:
        if isinstance(field.type, inspect.Metadata) and "metavar" in (field.type.extra or {}):
            yield field.encode_name, field.type


def _option(key: str, marked: inspect.Metadata, text: str) -> click.Option:
    name, extra = key.replace("_", "-"), marked.extra or {}
    types = set(_types_in(marked.type))
    if inspect.BoolType in types:
        return click.Option([f"--{name}/--no-{name}"], default=None, help=text)
    repeats = inspect.ListType in types
    parsed_as = float if inspect.FloatType in types else int if inspect.IntType in types else str
    return click.Option(
        [f"--{name}"],
        type=click.Path(path_type=Path) if extra["is_path"] else parsed_as,
        metavar=extra["metavar"],
        multiple=repeats,
        help=f"{text} May be repeated." if repeats else text,
    )


def _types_in(described: inspect.Type) -> Iterator[type[inspect.Type]]:
    yield type(described)
    match described:
        case inspect.UnionType(types=members):
            for member in members:
                yield from _types_in(member)
        case inspect.ListType(item_type=inner) | inspect.Metadata(type=inner):
            yield from _types_in(inner)


def _as_toml(value: object) -> object:
    if isinstance(value, tuple):
        return [_as_toml(each) for each in value] or None
    return absolute(value) if isinstance(value, Path) else value
