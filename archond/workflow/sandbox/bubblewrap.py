"""Confinement on Linux: the files that an `Access` allows, and no other process."""

import os
import shutil
import subprocess
from collections.abc import Iterator, Mapping
from functools import cache
from pathlib import Path

from archond.errors import Invalid
from archond.workflow.sandbox.access import Access

_APART = ("--unshare-all", "--share-net", "--die-with-parent", "--cap-drop", "ALL")
_ROOT = ("--ro-bind", "/", "/", "--dev", "/dev", "--proc", "/proc")

# A read-only socket can still be connected to. These folders hold the ones that run commands for
# whoever asks: the session bus, Docker, tmux, the SSH agent.
_EMPTIED = (Path("/tmp"), Path("/var/tmp"), Path("/run"))
_NEEDED_FROM_RUN = ("/etc/resolv.conf", "/run/current-system")

_SCRATCH_VARIABLES = {
    "TMPDIR": "/tmp",
    "XDG_CACHE_HOME": "/tmp/cache",
    "npm_config_cache": "/tmp/cache/npm",
    # Claude Code asks for this before it works unattended as root.
    "IS_SANDBOX": "1",
}


def program() -> str:
    """Bubblewrap, from our own PATH and never a step's, once it has been seen to work."""
    return _working_program(os.environ.get("PATH"))


def options(access: Access, cwd: str, env: Mapping[str, str], *, path: str) -> bytes:
    """What `--args` reads. The variables go here so that none of them acts on bubblewrap itself.

    The folders of `path`, the operator's PATH, stay in sight even where the rest is emptied.
    """
    words = [*_APART, *_ROOT]
    for _, mount in sorted(_mounts(access, path), key=lambda each: len(each[0].parts)):
        words += mount
    words += ["--chdir", cwd]
    for name, value in {**env, **_SCRATCH_VARIABLES}.items():
        words += ["--setenv", name, value]
    if any("\0" in word for word in words):
        raise Invalid("A variable of the agent holds a NUL byte")
    return b"".join(os.fsencode(word) + b"\0" for word in words)


def _mounts(access: Access, programs: str) -> Iterator[tuple[Path, tuple[str, ...]]]:
    """Each with its place. Of two at one place, the later holds."""
    emptied = [folder.resolve() for folder in _EMPTIED if folder.is_dir()]
    for folder in emptied:
        yield folder, ("--tmpfs", str(folder))
    needed = [Path(name) for name in (*_NEEDED_FROM_RUN, *programs.split(":"))]
    for path in {*needed, needed[0].resolve()}:
        unseen = any(folder in path.parents for folder in emptied) and ".." not in path.parts
        if unseen and not any(path.is_relative_to(hidden) for hidden in access.hidden):
            yield path, ("--ro-bind-try", str(path), str(path))
    for path in access.writable:
        yield path, ("--bind-try", str(path), str(path))
    for path in access.readable:
        yield path, ("--ro-bind-try", str(path), str(path))
    for path in access.opened:
        yield path, ("--bind-try", str(path), str(path))
    for loan in access.loans:
        kind = "--bind" if loan.writable else "--ro-bind"
        yield loan.target, (kind, str(loan.source), str(loan.target))
    for path in access.hidden:
        if path.is_dir():
            yield path, ("--tmpfs", str(path))
        elif path.exists():
            yield path, ("--ro-bind", os.devnull, str(path))


@cache
def _working_program(path: str | None) -> str:
    found = shutil.which("bwrap", path=path)
    if found is None:
        raise Invalid("Agents are confined by bubblewrap, which is missing", hint="install it")
    trial = subprocess.run(
        [found, *_APART, *_ROOT, found, "--version"], capture_output=True, env={}
    )
    if trial.returncode:
        raise Invalid(
            f"Agents can't be confined here: {os.fsdecode(trial.stderr).strip()}",
            hint="allow unprivileged user namespaces",
        )
    return found
