"""From YAML data to a `Workflow`, key by key, so that one mistake hides no other."""

from functools import cache
from types import UnionType
from typing import Annotated, Any, Literal, TypeVar, Union, get_args, get_origin

import msgspec
from msgspec.structs import FieldInfo, replace

from archond.model.pointer import KeyPath
from archond.workflow.language import unknown_keys
from archond.workflow.language.agent_options import (
    AGENT_KEYS,
    AGENT_LIMITS,
    WORKFLOW_AGENT_KEYS,
    AgentOptions,
)
from archond.workflow.language.problems import Problems
from archond.workflow.language.schema import (
    KINDS,
    Code,
    Node,
    Section,
    Workflow,
)

S = TypeVar("S", bound=msgspec.Struct)

_BAD: Any = object()
_SHAPES = {
    str: "text, in quotes if need be",
    bool: "true or false",
    int: "a whole number",
    float: "a number",
    list: "a list, such as [a, b]",
    dict: "a mapping of keys to values",
}


def parse_workflow(data: object, problems: Problems) -> Workflow | None:
    """As much of the workflow as can be read. It may run only if `problems` has no errors."""
    if not isinstance(data, dict):
        problems.error((), "the file holds no workflow", "give it name, description and nodes")
        return None
    if "steps" in data:
        problems.error(("steps",), "`steps` is the old format", "write `nodes` with `depends_on`")
        return None
    values = _read_fields(Workflow, data, (), problems)
    return Workflow(**{"name": "", "description": "", "nodes": []} | values)


def _read_nodes(data: object, place: KeyPath, problems: Problems) -> list[Node]:
    if not isinstance(data, list) or not data:
        problems.error(place, "`nodes` must list at least one node", "add `- {id: a, bash: make}`")
        return []
    return [_read_node(item, (*place, index), problems) for index, item in enumerate(data)]


def _read_node(data: object, place: KeyPath, problems: Problems) -> Node:
    unnamed = f"#{place[-1]}"
    if not isinstance(data, dict):
        problems.error(place, "a node must be a mapping", "write it like `- {id: a, bash: make}`")
        return Node(id=unnamed)
    kinds = [key for key in data if key in KINDS]
    if len(kinds) == 1:
        kind = KINDS[kinds[0]]
    else:
        problem = f"has {' and '.join(kinds)}" if kinds else "says nothing to do"
        fix = None if kinds else unknown_keys.meant_kind(list(map(str, data)))
        problems.error(place, f"the node {problem}", fix or f"give it one of {', '.join(KINDS)}")
        kind, data = Node, {key: value for key, value in data.items() if key in _fields(Node)}
    values = {"id": unnamed} | _read_fields(kind, data, place, problems)
    if issubclass(kind, Code) and "retry" in values and not data["retry"].get("on_error"):
        # A script tells no passing failure from a lasting one: all it has is its exit code.
        values["retry"] = replace(values["retry"], on_error="all")
    if _is_complete(kind, values):
        return kind(**values)
    return Node(**{name: values[name] for name in Node.__struct_fields__ if name in values})


def _read_fields(kind: type[S], data: dict[str, Any], place: KeyPath, problems: Problems) -> Any:
    fields = _fields(kind)
    values: dict[str, Any] = {}
    agent_keys = _agent_keys(kind)
    for key, value in data.items():
        if key in agent_keys:
            continue
        if (field := fields.get(key)) is None:
            _report_unknown(kind, (*place, key), problems)
        elif key == "nodes":
            values[key] = _read_nodes(value, (*place, key), problems)
        elif value is not None or field.required or field.type is Any:
            value = _read(field.type, value, (*place, key), problems)
            if value is not _BAD:
                values[field.name] = value
    if options := {key: value for key, value in data.items() if key in agent_keys}:
        values["options"] = AgentOptions(**_read_fields(AgentOptions, options, place, problems))
    for key, field in fields.items():
        if field.required and key not in data:
            problems.error(place, f"`{key}` is missing", f"add `{key}:` and {_fix(field.type)}")
    return values


def _read(kind: Any, value: object, place: KeyPath, problems: Problems) -> Any:
    """Convert one value, stepping into sections so that their keys are checked one by one too."""
    for form in _forms(kind):
        origin, inner = get_origin(form), (None, *get_args(form))[-1]
        if _is_section(form) and isinstance(value, dict):
            values = _read_fields(form, value, place, problems)
            return form(**values) if _is_complete(form, values) else _BAD
        if origin is list and isinstance(value, list) and value and _is_section(inner):
            items = [_read(inner, item, (*place, at), problems) for at, item in enumerate(value)]
            return _BAD if _BAD in items else items
        if origin is dict and isinstance(value, dict) and _is_section(inner):
            read = {k: _read(inner, v or {}, (*place, k), problems) for k, v in value.items()}
            return {key: item for key, item in read.items() if item is not _BAD}
    try:
        converted = msgspec.convert(value, kind)
    except msgspec.ValidationError as error:
        name = next(key for key in reversed(place) if isinstance(key, str))
        shown = msgspec.json.encode(value).decode()
        shown = shown if len(shown) <= 60 else f"{shown[:57]}..."
        nested = f": {error}" if "`$" in str(error) or "field" in str(error) else ""
        problems.error(place, f"`{name}` can't be {shown}{nested}", _fix(kind))
        return _BAD
    _check_inner_keys(kind, value, place, problems)
    return converted


def _check_inner_keys(kind: Any, value: object, place: KeyPath, problems: Problems) -> None:
    """Find the unknown keys in a value that was converted whole, which drops them in silence."""
    for form in _forms(kind):
        origin, inner = get_origin(form), (None, *get_args(form))[-1]
        if isinstance(value, dict) and isinstance(form, type) and issubclass(form, msgspec.Struct):
            for key in value:
                if key not in _fields(form):
                    _report_unknown(form, (*place, key), problems)
        elif origin in (list, dict) and isinstance(value, origin) and inner is not Any:
            for key, item in value.items() if isinstance(value, dict) else enumerate(value):
                _check_inner_keys(inner, item, (*place, key), problems)


def _report_unknown(kind: type[S], place: KeyPath, problems: Problems) -> None:
    known = [*_fields(kind), *sorted(_agent_keys(kind))]
    level, message, hint = unknown_keys.judge(kind, str(place[-1]), known)
    problems.add(level, place, message, hint)


@cache
def _fields(kind: type[S]) -> dict[str, FieldInfo]:
    fields = msgspec.structs.fields(kind)
    return {field.encode_name: field for field in fields if field.type is not AgentOptions}


@cache
def _agent_keys(kind: type[S]) -> frozenset[str]:
    if kind is Workflow:
        return WORKFLOW_AGENT_KEYS | AGENT_LIMITS
    asks = issubclass(kind, Node) and "options" in kind.__struct_fields__
    return AGENT_KEYS if asks else frozenset()


def _is_complete(kind: type[S], values: dict[str, Any]) -> bool:
    return all(field.name in values for field in _fields(kind).values() if field.required)


def _is_section(kind: Any) -> bool:
    return isinstance(kind, type) and issubclass(kind, Section)


def _alternatives(kind: Any) -> list[Any]:
    members = get_args(kind) if get_origin(kind) in (Union, UnionType) else [kind]
    return [member for member in members if member is not type(None)]


@cache
def _forms(kind: Any) -> list[Any]:
    """The types that a value may have, without their constraints."""
    members = _alternatives(kind)
    return [get_args(form)[0] if get_origin(form) is Annotated else form for form in members]


def _fix(kind: Any) -> str:
    fixes = []
    for member, form in zip(_alternatives(kind), _forms(kind), strict=True):
        if get_origin(member) is Annotated and (described := get_args(member)[1].description):
            fixes.append(described)
        elif get_origin(form) is Literal:
            fixes.append(f"write {' or '.join(map(str, get_args(form)))}")
        elif _is_section(form):
            fixes.append(f"write a mapping of {', '.join(_fields(form))}")
        else:
            fixes.append(f"write {_SHAPES.get(get_origin(form) or form, _SHAPES[dict])}")
    return ", or ".join(fixes)
