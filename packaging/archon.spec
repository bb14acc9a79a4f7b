# PyInstaller's description of the folder that the launcher carries. build.py runs it.

import sys
from importlib.metadata import distribution
from importlib.util import find_spec

from PyInstaller.utils.hooks import copy_metadata

# Commands, operations and sources are imported by name, so no analysis would find them.
installed = distribution("archond")
ours = [file for file in installed.files if file.parts[0].isidentifier() and file.suffix != ".pyc"]
modules = [
    ".".join(file.with_suffix("").parts).removesuffix(".__init__")
    for file in ours
    if file.suffix == ".py"
]
data = [(str(file.locate()), str(file.parent)) for file in ours if file.suffix != ".py"]

UNWANTED = {
    *("antigravity", "curses", "_curses", "_curses_panel", "distutils", "ensurepip", "idlelib"),
    *("lib2to3", "pydoc_data", "readline", "this", "tkinter", "_tkinter", "turtle", "turtledemo"),
    *("venv", "setuptools", "pkg_resources", "PyInstaller"),
}
# A source in a `.py` file may import any of the standard library.
standard = sorted(filter(find_spec, sys.stdlib_module_names - UNWANTED))

analysis = Analysis(
    ["entry.py"],
    datas=data + copy_metadata("archond", recursive=True),  # Versions, and the licences.
    hiddenimports=modules + standard,
    excludes=sorted(UNWANTED),
)
# These hooks patch modules in ways that we don't need, and import them at every start to do so.
scripts = [each for each in analysis.scripts if not each[0].startswith("pyi_rth_")]
program = EXE(
    PYZ(analysis.pure),
    scripts,
    [("X utf8", None, "OPTION")],
    name="archon",
    exclude_binaries=True,
    upx=False,
)
COLLECT(program, analysis.binaries, analysis.datas, name="archon", upx=False)
