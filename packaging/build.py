"""Builds the one-file `archon`: PyInstaller's folder, packed into launcher.c.

PyInstaller's own one-file mode unpacks at every start, which takes many times as long as a command.
"""

import argparse
import compileall
import hashlib
import os
import shutil
import subprocess
import sys
import tempfile
import zlib
from collections.abc import Iterator
from pathlib import Path

PACKAGING = Path(__file__).resolve().parent
PROJECT = PACKAGING.parent
UV = (sys.executable, "-m", "uv", "--quiet")


def install(work: Path) -> Path:
    """archond and its pinned libraries, as bytecode."""
    target = work / "installed"
    pip_install(
        "--python", sys.executable, "--target", target, "--refresh-package=archond", PROJECT
    )
    for unused in ("bin", "apsw/tests", "apsw/sqlite_extra_binaries"):
        shutil.rmtree(target / unused)
    if not compileall.compile_dir(target, quiet=1, legacy=True, stripdir=target, workers=0):
        sys.exit("Error: some module did not compile")
    for path in [*target.rglob("*.py"), *target.glob("*/direct_url.json")]:
        path.unlink()
    show_plugins_to_apprise(target / "apprise")
    return target


def show_plugins_to_apprise(package: Path) -> None:
    """It finds its services by listing their folder, where it takes `discord.py` or `discord` but
    not `discord.pyc`. An empty file of the bare name is found, and is nothing to the importer."""
    for folder in ("plugins", "attachment", "config"):
        for module in (package / folder).glob("[!_]*.pyc"):
            module.with_suffix("").touch()


def freeze(installed: Path, work: Path) -> Path:
    """PyInstaller gets an environment of its own, so that it can pick up nothing of the user's."""
    run(*UV, "venv", "--python", sys.executable, work / "venv")
    pip_install("--python", work / "venv", "--requirements", "requirements.txt")
    run(
        *(work / "venv/bin/pyinstaller", "--log-level", "ERROR", "archon.spec"),
        *("--workpath", work / "analysis", "--distpath", work, "--", installed),
    )
    folder = work / "archon"
    if sys.platform == "linux":  # A Python built from source is mostly debugging symbols.
        libraries = [*folder.glob("*/libpython*"), *folder.glob("*/python*/lib-dynload/*.so")]
        run("strip", "--strip-debug", *libraries)
    return folder


def entries(folder: Path) -> Iterator[bytes]:
    """In the format that launcher.c describes."""
    for path in sorted(folder.rglob("*")):
        if path.is_symlink():
            kind, content = b"l", bytes(path.readlink()) + b"\0"
        elif path.is_dir():
            kind, content = b"d", b""
        else:
            kind, content = b"x" if path.stat().st_mode & 0o100 else b"f", path.read_bytes()
        yield kind + bytes(path.relative_to(folder)) + b"\0" + len(content).to_bytes(4) + content
    yield b"."


def link(folder: Path, output: Path) -> None:
    payload, linked = folder.with_name("payload"), folder.with_name("launcher")
    packed = zlib.compress(b"".join(entries(folder)))
    payload.write_bytes(packed)
    build = hashlib.sha256(packed).hexdigest()[:16]
    run(
        *(os.environ.get("CC", "cc"), "-O2", "-Wall", "-Wextra", "launcher.c", "-lz", "-o", linked),
        *(f'-DBUILD="{build}"', f'-DPAYLOAD="{payload}"'),
    )
    output.parent.mkdir(parents=True, exist_ok=True)
    shutil.move(linked, output)


def pip_install(*arguments: str | Path) -> None:
    run(*UV, "pip", "install", "--constraints", "constraints.txt", *arguments)


def run(*argv: str | Path) -> None:
    try:
        subprocess.run(argv, cwd=PACKAGING, check=True)
    except (OSError, subprocess.CalledProcessError) as error:
        sys.exit(f"Error: {error}\nHint: docs/install.md lists what the build needs")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("output", nargs="?", type=Path, default=PROJECT / "dist/archon")
    output = parser.parse_args().output
    with tempfile.TemporaryDirectory(prefix="archon-build-") as temporary:
        work = Path(temporary).resolve()
        link(freeze(install(work), work), output)
    print(f"Built {output} ({output.stat().st_size / 1e6:.0f} MB)")


if __name__ == "__main__":
    main()
