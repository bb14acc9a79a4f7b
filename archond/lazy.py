"""Naming a function in a table without importing its module.

The type checker is shown the real module, so it checks each row. At run time a `Lazy` stands in
for the module, and only remembers the dotted name:

    if TYPE_CHECKING:
        from archond.operations.runs import workflows
    else:
        workflows = Lazy("archond.operations.runs.workflows")

    row = workflows.list_workflows  # Imports nothing.
    load(row)                       # Imports the module, and gives the real thing.
"""

from importlib import import_module
from typing import TypeVar

T = TypeVar("T")


class Lazy:
    def __init__(self, dotted_name: str) -> None:
        self._dotted_name = dotted_name

    def __getattr__(self, name: str) -> "Lazy":
        return Lazy(f"{self._dotted_name}.{name}")


def load(named: T) -> T:
    """What a `Lazy` stands for. Anything else is returned as it is."""
    if not isinstance(named, Lazy):
        return named
    module, _, member = named._dotted_name.rpartition(".")
    found: T = getattr(import_module(module), member)
    return found
