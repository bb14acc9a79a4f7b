"""A binding as triggers.toml spells it."""

import re
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from msgspec import NODEFAULT, Meta, Struct, defstruct, field
from msgspec.structs import FieldInfo, fields

from archond.model.base import Name
from archond.model.binding import (
    Binding,
    Capacity,
    Controls,
    Environment,
    Isolation,
    Launch,
    Overlap,
    control_values,
    each_of,
)
from archond.model.flags import flag
from archond.model.pointer import check_input_name
from archond.model.table import Table, Text, check_name, check_path
from archond.model.values import Inputs

SECRET_NAME = re.compile(r"(password|passwd|secret|token|(api|private|access)_?key)$", re.I)


def _in_snake_case(kind: type[Struct]) -> type[Struct]:
    """The same fields, as a table. A subclass would keep their camelCase keys.

    A trailing `_`, which a field needs if its name is one of Python's words, is not in its key.
    """
    keys = [
        (each.name, each.type, field(**_default_of(each), name=each.name.removesuffix("_")))
        for each in fields(kind)
    ]
    return defstruct(f"{kind.__name__}Table", keys, bases=(Table,), frozen=True, kw_only=True)


def _default_of(each: FieldInfo) -> dict[str, Any]:
    if each.default is NODEFAULT:
        return {"default_factory": each.default_factory}
    return {"default": each.default}


if TYPE_CHECKING:

    class _ControlsTable(Controls, Table, frozen=True): ...

else:
    _ControlsTable = _in_snake_case(Controls)


class BindingTable(_ControlsTable, frozen=True, kw_only=True):
    """What a binding runs, where and as whom, and the keys of `Controls`."""

    name: str
    cwd: Text
    run: Annotated[Text | None, flag("COMMAND", "The bash command to run.")] = None
    workflow: Annotated[Name | None, flag("NAME", "The workflow to run.")] = None
    inputs: Inputs = {}
    isolation: Isolation | None = None
    overlap: Annotated[Overlap, flag("POLICY", "coalesce (default), queue, skip or latest.")] = (
        "coalesce"
    )
    per: Annotated[str | None, flag("INPUT", "Each value of this input has its own line.")] = None
    resource: Annotated[Name | None, flag("NAME", "Share this resource with other jobs.")] = None
    capacity: Annotated[Capacity, flag("N", "How many runs the resource takes at once.")] = 1
    host: Name | None = None
    run_as: Annotated[Name | None, flag("USER", "The user whose runs these are.")] = None
    env: dict[str, Annotated[str, Meta(pattern=r"^[^\x00]*\Z")]] = {}
    env_file: Annotated[
        Text | tuple[Text, ...] | None, flag("PATH", "Variables for its steps.", is_path=True)
    ] = None

    def __post_init__(self) -> None:
        check_name(self.name)
        check_path("cwd", self.cwd)
        for path in self.env_files:
            check_path("env_file", path)
        if (self.workflow is None) == (self.run is None):
            raise ValueError("a binding takes either `workflow` or `run`")
        for name in self.inputs:
            check_input_name("inputs", name)
        for name in self.env:
            if not re.fullmatch(r"[A-Za-z_][A-Za-z0-9_]*", name):
                raise ValueError(f"env: {name!r} can't name a variable")
            if SECRET_NAME.search(name):
                raise ValueError(f"env.{name} is a secret: move it to the binding's `env_file`")
        self.as_binding("host", "user", None, "")

    @property
    def env_files(self) -> tuple[str, ...]:
        return each_of(self.env_file)

    def as_binding(self, host: str, user_id: str, path: str | None, defined_in: str) -> Binding:
        """`host` is that of the file, and `path` is the PATH that it records."""
        files = tuple(str(Path(each).expanduser()) for each in self.env_files)
        env_file = files[0] if len(files) == 1 else files or None
        return Binding(
            **control_values(self),
            binding_id=self.name,
            host_id=self.host or host,
            run_as_user_id=user_id,
            resource=self.resource or f"{self.host or host}/{self.name}",
            capacity=self.capacity,
            overlap=self.overlap,
            per=self.per,
            defined_in=defined_in,
            launch=Launch(
                cwd=str(Path(self.cwd).expanduser()),
                workflow_name=self.workflow or self.name,
                command=self.run,
                inputs=self.inputs,
                isolation=self.isolation,
                environment=Environment(path, env_file, self.env),
            ),
        )
