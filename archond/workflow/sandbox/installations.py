"""The programs on PATH, and what they need beside themselves, where that would be hidden."""

import os
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from pathlib import Path

from archond.workflow.sandbox.access import within

_PARTS = (
    *("bin", "sbin", "lib", "lib64", "libexec", "include", "share", "ssl", "pyvenv.cfg"),
    *("conf", "jmods", "release"),  # Java's.
)
"""Not all of the folder above `bin`: that may be a project, or `~/.cargo` with its tokens."""
_KNOWN_BY = ("shims", "pkg/tool", "tools/image")
"""Signs of a folder of programs alone: pyenv's, rbenv's, asdf's, mise's, Go's, Volta's."""
_SYSTEM_FOLDERS = ("/bin", "/sbin", "/usr/bin", "/usr/sbin")
_MOST_LINKS = 16


def installations(
    path: str, programs: Iterable[Path], is_hidden: Callable[[Path], bool]
) -> list[Path]:
    """What to show so that the programs in the folders of `path` work, and `programs`. Blocking."""
    folders = [Path(each) for each in path.split(":") if each.startswith("/")]
    needed = {part for folder in folders for part in _around(folder, is_hidden)}
    links = [
        link for folder in folders if str(folder) not in _SYSTEM_FOLDERS for link in _links(folder)
    ]
    seen = set(folders)
    for program in (*programs, *links):
        for file in _hops(program):
            if file.parent in seen:
                continue
            if file.parent.name in ("bin", "sbin") or "node_modules" in file.parts:
                seen.add(file.parent)
                needed.update(_around(file.parent, is_hidden))
                # As a virtual environment's `python`.
                links += [link for link in [file.parent / "python"] if link.is_symlink()]
            else:
                needed.add(file)
    for python in [link for link in links if link.name == "python"]:
        needed.update(_around(python.resolve().parent, is_hidden))
    needed |= {each.resolve() for each in needed}
    shown = {each for each in needed if is_hidden(each) and each.exists()}
    return sorted(each for each in shown if not within(each.parent, shown))


def _around(folder: Path, is_hidden: Callable[[Path], bool]) -> Iterator[Path]:
    """What the programs in a folder need."""
    folder = Path(os.path.normpath(folder))
    above = folder.parent
    if not is_hidden(folder) and not is_hidden(folder.resolve()):
        return
    if "node_modules" in folder.parts:
        yield Path(*folder.parts[: folder.parts.index("node_modules") + 1])
    elif any((above / sign).is_dir() for sign in _KNOWN_BY) and above.name != ".local":
        yield from (above, folder)
    elif folder.name in ("bin", "sbin"):
        # In `~/.local`, `share` is for data of every kind, keyrings included.
        yield from (above / part for part in _PARTS if (above.name, part) != (".local", "share"))
    else:
        yield folder
    if above.name == ".cargo":
        yield above.with_name(".rustup")


def _links(folder: Path) -> list[Path]:
    """Those that may lead out of the folder."""
    with suppress(OSError), os.scandir(folder) as entries:
        return [Path(e) for e in entries if e.is_symlink() and "/" in os.readlink(e)]  # noqa: PTH115
    return []


def _hops(program: Path) -> Iterator[Path]:
    """The program, and each link on the way to its file."""
    for _ in range(_MOST_LINKS):
        yield program
        if not program.is_symlink():
            break
        program = Path(os.path.normpath(program.parent.resolve() / program.readlink()))
