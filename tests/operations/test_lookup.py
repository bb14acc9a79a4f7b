import pkgutil
import re
import subprocess
import sys
from importlib import import_module

import pytest

import archond.operations
from archond.errors import NotFound
from archond.operations.base import Operation
from archond.operations.lookup import operation_named


def test_every_operation_is_found_by_a_name_of_its_own():
    modules = pkgutil.walk_packages(archond.operations.__path__, "archond.operations.")
    members = [each for found in modules for each in vars(import_module(found.name)).values()]
    operations = {each for each in members if isinstance(each, Operation)}

    assert len(operations) > 50
    for operation in operations:
        assert re.fullmatch(r"[a-z_]+\.[a-z_]+", operation.name)
        assert operation_named(operation.name) is operation


@pytest.mark.parametrize("name", ["run.explode", "", "archond.operations.base", "cancel_run"])
def test_an_unknown_name_suggests_a_restart(name):
    with pytest.raises(NotFound, match="restart it"):
        operation_named(name)


def test_finding_an_operation_imports_no_more_than_its_module_does():
    script = """
import sys
import archond.operations.runs.resources
from archond.operations.lookup import operation_named
before = set(sys.modules)
operation_named("resource.list")
print([name for name, module in sys.modules.items()
       if name not in before and name.startswith("archond") and not hasattr(module, "__path__")])
"""
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "[]\n"
