"""The programs on PATH, and what they need beside themselves, where that would be hidden."""

import os
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from pathlib import Path

from archond.workflow.sandbox.access import within

_PARTS = ("bin", "sbin", "lib", "lib64", "libexec", "include", "share", "pyvenv.cfg")
"""Not all of the folder above `bin`: that may be a project, or `~/.cargo` with its tokens."""
_KNOWN_BY = ("shims", "conda-meta", "lib/modules", "pkg/tool", "tools/image")
"""Signs of a folder of programs alone: a version manager's, conda's, Java's, Go's and Volta's."""
_SYSTEM_FOLDERS = ("/bin", "/sbin", "/usr/bin", "/usr/sbin")
_MOST_LINKS = 16


def installations(
    folders: list[Path], programs: Iterable[Path], is_hidden: Callable[[Path], bool]
) -> list[Path]:
    """What to show so that the programs in `folders` work, and `programs`. Blocking."""
    needed = {part for folder in folders for part in _around(folder, is_hidden)}
    own = [folder for folder in folders if str(folder) not in _SYSTEM_FOLDERS]
    waiting, seen = [*programs, *(link for each in own for link in _links(each))], set(folders)
    while waiting:
        for file in _hops(waiting.pop()):
            if file.parent in seen:
                continue
            if file.parent.name in ("bin", "sbin") or "node_modules" in file.parts:
                seen.add(file.parent)
                needed.update(_around(file.parent, is_hidden))
                waiting.append(file.parent / "python")  # A virtual environment's is elsewhere.
            elif file.is_file() and os.access(file, os.X_OK):
                needed.add(file)
    needed |= {each.resolve() for each in needed}
    shown = {each for each in needed if is_hidden(each) and each.exists()}
    return sorted(each for each in shown if not within(each.parent, shown))


def _around(folder: Path, is_hidden: Callable[[Path], bool]) -> Iterator[Path]:
    """What the programs in a folder need."""
    folder = Path(os.path.normpath(folder))
    above = folder.parent
    if not is_hidden(folder) and not is_hidden(folder.resolve()):
        return
    # The home itself, and `~/.local`, hold data of every kind beside programs.
    is_apart = is_hidden(above) and above.name != ".local"
    if "node_modules" in folder.parts:
        yield Path(*folder.parts[: folder.parts.index("node_modules") + 1])
    elif is_apart and any((above / sign).exists() for sign in _KNOWN_BY):
        yield from (above, folder)
    elif folder.name in ("bin", "sbin"):
        yield from (above / part for part in _PARTS if is_apart or part != "share")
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
