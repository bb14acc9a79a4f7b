"""A binding as triggers.toml spells it."""

import re
from pathlib import Path
from typing import Annotated, Literal

from msgspec import Meta

from archond.model.base import Name
from archond.model.binding import Binding, Capacity, Environment, Isolation, Launch, Overlap
from archond.model.pointer import check_input_name
from archond.model.trigger import Table, Text, check_name, check_path
from archond.model.values import Inputs

SECRET_NAME = re.compile(r"(password|passwd|secret|token|(api|private|access)_?key)$", re.I)


class BindingTable(Table, frozen=True, kw_only=True):
    name: str
    cwd: Text
    workflow: Name | None = None
    run: Text | None = None
    inputs: Inputs = {}
    isolation: Isolation | None = None
    overlap: Overlap = "coalesce"
    per: str | None = None
    resource: Name | None = None
    capacity: Capacity = 1
    host: Name | None = None
    run_as: Name | None = None
    env: dict[str, Annotated[str, Meta(pattern=r"^[^\x00]*\Z")]] = {}
    env_file: Text | None = None
    detach: bool = False
    on_crash: Literal["fail", "resume"] = "fail"

    def __post_init__(self) -> None:
        check_name(self.name)
        check_path("cwd", self.cwd)
        check_path("env_file", self.env_file)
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

    def as_binding(self, host: str, user_id: str, path: str | None, defined_in: str) -> Binding:
        """`host` is that of the file, and `path` is the PATH that it records."""
        env_file = self.env_file and str(Path(self.env_file).expanduser())
        return Binding(
            binding_id=self.name,
            host_id=self.host or host,
            run_as_user_id=user_id,
            resource=self.resource or f"{self.host or host}/{self.name}",
            capacity=self.capacity,
            overlap=self.overlap,
            per=self.per,
            detach=self.detach,
            on_crash=self.on_crash,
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
