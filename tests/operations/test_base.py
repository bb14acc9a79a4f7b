import pkgutil
import re
import subprocess
import sys
from importlib import import_module

import pytest

import archond.operations
from actors.listeners.console.rest import TABLE
from archond.errors import NotFound
from archond.operations.base import Nothing, Operation, operation, operation_named


def test_every_operation_is_found_by_a_name_of_its_own():
    modules = pkgutil.walk_packages(archond.operations.__path__, "archond.operations.")
    members = [each for found in modules for each in vars(import_module(found.name)).values()]
    operations = {each for each in members if isinstance(each, Operation)}

    assert len(operations) > 50
    for each in operations:
        assert re.fullmatch(r"[a-z_]+\.[a-z_]+", each.name)
        assert operation_named(each.name, each.module) is each
    with pytest.raises(TypeError, match="stopping already has an operation"):
        operation("run.cancel", "act")(print)


@pytest.mark.parametrize("module", ["", "archond.operations.gone", "archond.operations.base"])
def test_an_unknown_name_suggests_a_restart(module):
    with pytest.raises(NotFound, match="restart it"):
        operation_named("run.explode", module)


def test_the_daemon_s_own_operations_need_no_import_after_an_upgrade():
    script = """
import actors.listeners.control
from archond.operations.base import operation_named
for verb in ("status", "announce", "stop", "restart"):
    operation_named(f"daemon.{verb}")
"""
    subprocess.run([sys.executable, "-c", script], check=True)


def test_annotations_may_be_quoted():
    async def perform(context, request: "Nothing") -> "list[Nothing]": ...

    quoted = Operation("noun.verb", "read", perform)
    assert (quoted.takes, quoted.gives) == (Nothing, list[Nothing])


def test_each_part_of_an_endpoint_s_path_is_a_field_of_its_request():
    for endpoint in (each for group in TABLE.values() for each in group):
        fields = endpoint.operation.takes.__struct_encode_fields__
        assert set(re.findall(r"{(\w+)}", endpoint.path)) <= set(fields), endpoint.path
