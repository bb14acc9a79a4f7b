# PyInstaller's description of the folder that the launcher carries. build.py runs it.
#
# It gives us Python itself, and the shared libraries that anything needs. No module is chosen by
# analysis, which misses those that are imported by name: our commands, and parts of many libraries.

import sys
import sysconfig
from pathlib import Path

(installed,) = sys.argv[1:]

UNWANTED = {
    *("__main__", "_curses", "_curses_panel", "_tkinter", "antigravity", "curses", "distutils"),
    *("ensurepip", "idlelib", "lib2to3", "nis", "pydoc_data", "readline", "test", "this"),
    *("tkinter", "turtle", "turtledemo", "venv"),
}
stdlib = Path(sysconfig.get_path("stdlib"))
files = [*stdlib.glob("lib-dynload/*.so"), *stdlib.glob("*.py")]
modules = {path.name.partition(".")[0] for path in files} & sys.stdlib_module_names - UNWANTED
for package in sys.stdlib_module_names - UNWANTED:
    for path in (stdlib / package).rglob("*.py"):
        parts = path.relative_to(stdlib).with_suffix("").parts
        if not UNWANTED.intersection(parts):
            modules.add(".".join(parts).removesuffix(".__init__"))

analysis = Analysis(
    ["entry.py"],
    datas=[(installed, ".")],
    hiddenimports=sorted(modules),
    excludes=sorted(UNWANTED - {"__main__"} | {"cli", "setuptools"}),
    noarchive=True,
)

# Modules stay plain files for Python's own importer. So we need neither PyInstaller's importer nor
# its hooks, which together make a short command half as slow again, and which edit the environment.
archive = PYZ([])
archive.dependencies.clear()
entry = [script for script in analysis.scripts if script[0] == "entry"]
options = [("X utf8", None, "OPTION")]
program = EXE(archive, entry, options, name="archon", exclude_binaries=True, upx=False)
# A wheel finds its own shared libraries where it put them, and needs no second copy at the top.
binaries = [
    (name, source, kind)
    for name, source, kind in analysis.binaries
    if not source.startswith(installed) or Path(source) == Path(installed, name)
]
COLLECT(program, binaries, analysis.datas, name="archon", upx=False)
