"""What tests need from outside the project."""

import os
import shutil
from pathlib import Path

import pytest

SHARED = Path(__file__).parents[3] / "shared"


def need(program):
    """The path of an outside program. Without it the test skips, or in CI fails."""
    return shutil.which(program) or _lack(f"the program {program!r} on PATH")


def need_package(name):
    """The folder of an npm package, in a `node_modules` whose `.bin` is on PATH."""
    folders = (Path(each).parent / name for each in os.get_exec_path() if each.endswith("/.bin"))
    return next(filter(Path.is_dir, folders), None) or _lack(f"the npm package {name!r}")


def _lack(what):
    stop = pytest.fail if os.environ.get("ARCHON_TEST_NO_SKIPS") else pytest.skip
    stop(f"needs {what}")


def shared(relative):
    """A path among the outside test files, which live beside the checkout."""
    path = SHARED / relative
    if not path.exists():
        pytest.skip(f"needs ../shared/{relative}", allow_module_level=True)
    return path
