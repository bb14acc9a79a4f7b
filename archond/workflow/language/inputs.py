"""What a workflow accepts as inputs, and the variables that carry them."""

import re
from collections.abc import Callable, Iterable, Mapping
from typing import TypeVar

from archond.errors import Invalid
from archond.workflow.language.references import NAME
from archond.workflow.language.schema import Workflow

V = TypeVar("V")

_NAME = re.compile(NAME)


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
    """The checked inputs, with defaults for those that were left out."""
    check_given(workflow, given)
    declared = (workflow.inputs or {}).items()
    defaults = {name: as_value(spec.default) for name, spec in declared if spec.has_default}
    return {**defaults, **given}


def _listed(names: Iterable[str]) -> str:
    return ", ".join(map(repr, names))
