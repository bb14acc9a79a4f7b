"""What a workflow accepts as inputs, and the variables that carry them."""

import re
from collections.abc import Callable, Iterable, Mapping
from typing import NamedTuple, Protocol, TypeVar

from msgspec import Raw

from archond.errors import Invalid
from archond.model.values import as_text, is_string
from archond.workflow.language.references import NAME
from archond.workflow.language.schema import Input, Workflow


class _Value(Protocol):
    """A value as the engine holds it."""

    text: str
    is_json: bool


class _Type(NamedTuple):
    description: str
    example: object
    pattern: re.Pattern[str]
    """Its groups make up the value as JSON has it, without a plus or leading zeros."""


V = TypeVar("V", bound=Raw | _Value)

_NAME = re.compile(NAME)
_WHOLE = r"(?:\+|(-))?(?:0(?=[0-9]))*+([0-9]++)"
_LONGEST_SHOWN = 100
"""A longer text is not cut, since only the whole of a secret can be masked."""
TYPES = {
    "string": _Type("text", "", re.compile("")),
    "integer": _Type("an integer", 0, re.compile(rf"{_WHOLE}(?:\.0++)?")),
    "number": _Type("a number", 0, re.compile(rf"{_WHOLE}(\.[0-9]++)?(e[-+]?[0-9]++)?")),
    "boolean": _Type("true or false", False, re.compile("(true|false)")),
}


def variable_for(name: str) -> str:
    return "INPUTS_" + name.upper().replace("-", "_")


def check_names(names: Iterable[str]) -> None:
    taken: dict[str, str] = {}
    for name in names:
        if not _NAME.fullmatch(name):
            hint = "use letters, digits, - and _, starting with a letter or _"
            raise Invalid(f"{name[:100]!r} can't name an input", hint=hint)
        variable = variable_for(name)
        if taken.setdefault(variable, name) != name:
            clash = f"the inputs {taken[variable]!r} and {name!r} would both be ${variable}"
            raise Invalid(clash, hint="rename one")


def check_given(workflow: Workflow, names: Iterable[str]) -> None:
    """Refuse names that are not declared, and required ones that are missing."""
    given, declared = list(names), workflow.inputs
    check_names(given)
    if declared is None:
        return
    if unknown := [name for name in given if name not in declared]:
        raise Invalid(
            f"Workflow {workflow.name!r} does not declare the input {_listed(unknown)}",
            hint=f"it declares {_listed(declared) or 'none'}",
        )
    needed = (name for name, spec in declared.items() if spec.required and not spec.has_default)
    if missing := [name for name in needed if name not in given]:
        raise Invalid(
            f"Workflow {workflow.name!r} requires the input {_listed(missing)}",
            hint="give it a value",
        )


def complete(
    workflow: Workflow, given: Mapping[str, V], as_value: Callable[[object], V]
) -> dict[str, V]:
    """The checked inputs in their declared types, with defaults for those that were left out."""
    check_given(workflow, given)
    declared = (workflow.inputs or {}).items()
    defaults = {name: as_value(spec.default) for name, spec in declared if spec.has_default}
    values = {**defaults, **given}
    for name, spec in declared:
        if name in values and (typed := in_its_type(name, spec, values[name])) is not None:
            values[name] = as_value(typed)
    return values


def type_of(spec: Input) -> str | None:
    return spec.type if isinstance(spec.type, str) and spec.type in TYPES else None


def in_its_type(name: str, spec: Input, value: "Raw | _Value") -> object | None:
    """What to give in place of a value, if anything. The command line has only text to give."""
    if (kind := type_of(spec)) is None:
        return None
    is_json = not is_string(value) if isinstance(value, Raw) else value.is_json
    if kind == "string" and not is_json:
        return None
    text = as_text(value) if isinstance(value, Raw) else value.text
    if kind == "string":
        return text
    if text in ("", "null") and not spec.required:
        return ""  # As an input that is left out arrives.
    if not (found := TYPES[kind].pattern.fullmatch(text.strip().lower())):
        shown = f"{text!r}" if len(text) <= _LONGEST_SHOWN else f"a text of {len(text)} characters"
        raise Invalid(
            f"The input {name!r} must be {TYPES[kind].description}, and is {shown}",
            hint="give it one, or declare it with `type: string`",
        )
    return Raw("".join(found.groups("")).encode())


def _listed(names: Iterable[str]) -> str:
    return ", ".join(map(repr, names))
