"""Confinement on Linux: the files that an `Access` allows, and no other process. Blocking."""

import os
import shutil
import subprocess
import tempfile
from collections.abc import Iterator, Mapping
from functools import cache
from pathlib import Path

from archond.errors import Invalid
from archond.workflow.sandbox.access import Access, Overlay, emptied, made

_ROOT = ("--ro-bind", "/", "/", "--dev", "/dev", "--proc", "/proc")
_NEEDED_FROM_RUN = (Path("/etc/resolv.conf"), Path("/run/current-system"))


def program(*, shares_network: bool, has_namespaces: bool) -> str:
    """Bubblewrap, from our own PATH and never a step's, once it has been seen to work."""
    return _working_program(os.environ.get("PATH"), shares_network, has_namespaces)


@cache
def has_overlays(folder: Path) -> bool:
    return not overlay_trouble(folder)


def overlay_trouble(folder: Path) -> str | None:
    """Why `folder` can't keep an overlay's changes. That takes bubblewrap 0.11 and Linux 5.11."""
    with tempfile.TemporaryDirectory(dir=folder) as trial:
        overlay = Overlay(made(Path(trial, "target")), Path(trial))
        found = program(shares_network=True, has_namespaces=True)
        return _failure(found, *_apart(True, True), *_ROOT, *_overlaid(overlay))


def options(access: Access, cwd: str, env: Mapping[str, str], *, shares_network: bool) -> bytes:
    """What `--args` reads. The variables go here so that none of them acts on bubblewrap itself."""
    words = [*_apart(shares_network, access.has_namespaces), *_ROOT]
    # Linux renames no mount point, even one that a later mount hides, as those below do these.
    # In sight, each would be a border across which no file could be renamed.
    for folder in access.pinned():
        words += "--ro-bind-try", str(folder), str(folder)
    # These too are hidden. They keep the inodes in use, so that no replacement gets the same one.
    words += "--tmpfs", str(emptied()[0])
    for number, path in enumerate(access.trusted):
        words += "--ro-bind-try", str(path), f"{emptied()[0]}/{number}"
    for _, mount in sorted(_mounts(access), key=lambda each: len(each[0].parts)):
        words += mount
    for folder in access.bare:
        words += "--remount-ro", str(folder)
    words += ["--chdir", cwd]
    for name, value in env.items():
        words += ["--setenv", name, value]
    if any("\0" in word for word in words):
        raise Invalid("A variable of the agent holds a NUL byte")
    return b"".join(os.fsencode(word) + b"\0" for word in words)


def _mounts(access: Access) -> Iterator[tuple[Path, tuple[str, ...]]]:
    """Each with its place. Of two at one place, the later holds."""
    for folder in (*emptied(), *access.bare):
        yield folder, ("--tmpfs", str(folder))
    needed = {_NEEDED_FROM_RUN[0].resolve(), _NEEDED_FROM_RUN[1]}
    for path in dict.fromkeys(access.writable):
        yield path, ("--bind-try", str(path), str(path))
    for path in dict.fromkeys([*access.readable, *(p for p in needed if not access.shows(p))]):
        yield path, ("--ro-bind-try", str(path), str(path))
    for overlay in access.overlays:
        yield overlay.target, _overlaid(overlay)
        if overlay.is_locked:
            lock = str(overlay.lock)
            yield overlay.lock, ("--ro-bind", lock, lock, "--lock-file", lock)
    for path in access.opened:
        yield path, ("--bind-try", str(path), str(path))
    for path in access.hidden:
        if path.is_dir():
            yield path, ("--tmpfs", str(path))
        elif path.exists():
            yield path, ("--ro-bind", os.devnull, str(path))
    for loan in access.loans:
        kind = "--bind" if loan.writable else "--ro-bind"
        yield loan.target, (kind, str(loan.source), str(loan.target))


def _overlaid(overlay: Overlay) -> tuple[str, ...]:
    target, changes, work = map(str, (overlay.target, made(overlay.changes), made(overlay.work)))
    return "--overlay-src", target, "--overlay", changes, work, target


def _apart(shares_network: bool, has_namespaces: bool) -> list[str]:
    words = ["--unshare-all", "--die-with-parent", "--cap-drop", "ALL"]
    words += ["--share-net"] if shares_network else []
    return words if has_namespaces else [*words, "--unshare-user", "--disable-userns"]


@cache
def _working_program(path: str | None, shares_network: bool, has_namespaces: bool) -> str:
    found = shutil.which("bwrap", path=path)
    if found is None:
        raise Invalid("Agents are confined by bubblewrap, which is missing", hint="install it")
    if not (failure := _failure(found, *_apart(shares_network, has_namespaces), *_ROOT)):
        return found
    # If it fails with less too, that trial says why.
    if not has_namespaces:
        _working_program(path, shares_network, True)
        raise Invalid(
            f"Agents can't be kept from making namespaces here: {failure}",
            hint="use bubblewrap 0.8, or add namespaces to agents.allow",
        )
    if not shares_network:
        _working_program(path, True, True)
        raise Invalid(
            f"Agents can't be given a network of their own here: {failure}",
            hint="allow network namespaces, or set agents.network: open",
        )
    raise Invalid(
        f"Agents can't be confined here: {failure}", hint="allow unprivileged user namespaces"
    )


def _failure(found: str, *words: str) -> str | None:
    trial = subprocess.run([found, *words, found, "--version"], capture_output=True, env={})
    return (os.fsdecode(trial.stderr).strip() or "it failed") if trial.returncode else None
