"""What tests need from outside the project."""

import os
import shutil
from pathlib import Path

import pytest

SHARED = Path(__file__).parents[3] / "shared"


def need(program):
    """The path of an outside program. Without it the test skips, or in CI fails."""
    found = shutil.which(program)
    if found is None:
        stop = pytest.fail if os.environ.get("ARCHON_TEST_NO_SKIPS") else pytest.skip
        stop(f"needs the program {program!r} on PATH")
    return found


def shared(relative):
    """A path among the outside test files, which live beside the checkout."""
    path = SHARED / relative
    if not path.exists():
        pytest.skip(f"needs ../shared/{relative}", allow_module_level=True)
    return path
