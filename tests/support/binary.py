"""Builds of the one-file binary."""

import fcntl
import os
import py_compile
import runpy
import subprocess
import sys
from pathlib import Path

import pytest

from archond import __version__
from tests.support.manual import PROJECT
from tests.support.programs import need

BUILD = PROJECT / "packaging/build.py"
NEXT_VERSION = f"{__version__}+next"


@pytest.fixture(scope="session")
def binary(tmp_path_factory, worker_id):
    """The one that ARCHON_TEST_COMMAND names, or else a new one."""
    if given := os.environ.get("ARCHON_TEST_COMMAND"):
        return Path(given)
    need("cc")
    own = tmp_path_factory.getbasetemp()
    folder = (own if worker_id == "master" else own.parent) / "binary"
    folder.mkdir(exist_ok=True)
    with (folder / "lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)  # One worker builds it for all.
        if not (folder / "archon").exists():
            subprocess.run([sys.executable, BUILD, folder / "archon"], check=True)
    return folder / "archon"


@pytest.fixture(scope="session")
def next_binary(binary, tmp_path_factory):
    """Another build, of NEXT_VERSION. Packing the same files again is far quicker than building."""
    need("cc")
    folder = tmp_path_factory.mktemp("next-binary")
    subprocess.run([binary, "--version"], env={"XDG_DATA_HOME": str(folder)}, check=True)
    (unpacked,) = folder.glob("archond/builds/*")
    (unpacked / "complete").unlink()
    source = folder / "version.py"
    source.write_text(f"__version__ = {NEXT_VERSION!r}")
    py_compile.compile(source, unpacked / "_internal/archond/__init__.pyc", doraise=True)
    runpy.run_path(str(BUILD))["link"](unpacked, folder / "archon")
    return folder / "archon"
