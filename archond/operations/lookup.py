"""Finding an operation by the name that a command sends over the control socket.

No list of operations is kept, and importing every module to find one would make the daemon
larger for good. But the name in `@operation("run.cancel", ...)` is a constant in its module's
compiled code, which can be read without being run. So only the right module is imported.
"""

import pkgutil
from collections.abc import Iterator
from functools import cache
from importlib import import_module
from importlib.util import find_spec
from typing import Any

from archond.errors import NotFound
from archond.operations.base import Operation


@cache
def operation_named(name: str) -> Operation[Any, Any]:
    for module in _modules_in("archond.operations"):
        if name in _constants_of(module):
            for member in vars(import_module(module)).values():
                if isinstance(member, Operation) and member.name == name:
                    return member
    raise NotFound(f"The daemon has no operation {name!r}", hint="restart it after an upgrade")


def _modules_in(package: str) -> Iterator[str]:
    for found in pkgutil.iter_modules(import_module(package).__path__, f"{package}."):
        yield from _modules_in(found.name) if found.ispkg else [found.name]


@cache
def _constants_of(module: str) -> frozenset[str]:
    """Those that could be an operation's name."""
    spec: Any = find_spec(module)
    constants = spec.loader.get_code(module).co_consts
    return frozenset(c for c in constants if isinstance(c, str) and "." in c and " " not in c)
