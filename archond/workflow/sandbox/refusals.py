"""Telling from an agent's stream what the sandbox kept from it, and which setting would allow it.

The kernel reports no refusal to us: a hidden file is simply not there. But an agent's stream has
what its commands printed, so we look there for their errors, and check each against the rules.
"""

import os
import re
from collections.abc import Iterator
from pathlib import Path

from archond.config.settings import Agents
from archond.workflow.sandbox.access import Access, within

_MISSING = ("No such file or directory", "ENOENT", "does not exist")
_READ_ONLY = ("Read-only file system", "EROFS")
_BUSY = ("Device or resource busy", "EBUSY")
_NO_SSH = ("Permission denied (publickey", "Host key verification failed", "resolve hostname")
_NO_LOGIN = ("gh auth login", "could not read Username")
_NO_ROUTE = ("Network is unreachable", "ENETUNREACH", "EAI_AGAIN", "failure in name resolution")
_NO_SERVER = ("Failed to connect to", "ECONNREFUSED", "Connection refused")
_NO_NAMESPACE = ("Creating new namespace failed", "unshare failed", "No usable sandbox")
"""As bubblewrap, unshare and Chromium say it."""
_OF_FILES = (*_MISSING, *_READ_ONLY, *_BUSY)
_OF_THE_NETWORK = (*_NO_SSH, *_NO_LOGIN, *_NO_ROUTE, *_NO_SERVER)
_SIGNS = [sign.encode() for sign in (*_OF_FILES, *_OF_THE_NETWORK, *_NO_NAMESPACE)]
_AROUND = 400
_MOST_LINES = 500
_MOST_NOTES = 20
_LINE_END = re.compile(r"\n|\\n")
_PATH = re.compile(r"(?<![\w.~/-])(?:~?/|(?=\.?\w[\w.-]*/))[^\s\0'\"`\u2019\\:,;()]+")
_LOOPBACK_PORT = re.compile(r"(127\.0\.0\.1|localhost)(?: port |[:/])(\d{1,5})\b")


class Errors:
    """The lines of a stream that may tell of a refusal."""

    def __init__(self) -> None:
        self.lines: dict[str, None] = {}
        self._end = b""

    def hear(self, chunk: bytes) -> None:
        text, self._end = self._end + chunk, (self._end + chunk)[-2 * _AROUND :]
        for sign in _SIGNS:
            at = text.find(sign)
            while at >= 0 and len(self.lines) < _MOST_LINES:
                before = text[max(0, at - _AROUND) : at].decode(errors="replace")
                after = text[at : at + _AROUND].decode(errors="replace")
                self.lines[_LINE_END.split(before)[-1] + _LINE_END.split(after)[0]] = None
                at = text.find(sign, at + len(sign))

    def with_any(self, signs: tuple[str, ...]) -> list[str]:
        return [line for line in self.lines if any(sign in line for sign in signs)]


def refusals(
    errors: Errors, access: Access, agents: Agents, working: Path, home: Path
) -> list[str]:
    """Each but those of writes, which `refused_writes` has. Blocking."""
    lent = [loan.target for loan in access.loans if loan not in access.stand_ins()]
    notes = [
        f"The sandbox hides {path} (agents.readable would show it)"
        for path in _paths(errors, (*_MISSING, *_NO_SERVER), working, home)
        if not access.shows(path) and not within(path, lent) and os.path.lexists(path)
    ]
    notes += [
        f"The sandbox refused to move, replace or remove {path}, since it guards that or something"
        " in it (do it in a bash node, or yourself)"
        for path in _kept_in_place(errors, access, working)
    ]
    notes += [note for line in errors.lines for note in _of_network(line, agents)]
    if not access.has_namespaces and errors.with_any(_NO_NAMESPACE):
        notes.append("The sandbox refused to make a namespace (add namespaces to agents.allow)")
    return list(dict.fromkeys(notes))[:_MOST_NOTES]


def refused_writes(errors: Errors, access: Access, working: Path, home: Path) -> list[Path]:
    return [
        path
        for path in _paths(errors, _READ_ONLY, working, home)
        if not within(path, access.all_writable()) or within(path, access.guarded())
    ][:_MOST_NOTES]


def _kept_in_place(errors: Errors, access: Access, working: Path) -> Iterator[Path]:
    """Such a line may name it first or last, and by a bare name. So it is asked for each mount."""
    if not (said := "\n".join(errors.with_any(_BUSY))):
        return
    covered = [path for path in access.covered() if within(path.parent, access.all_writable())]
    for path in (*covered, *access.pinned()):
        names = "|".join(re.escape(name) for name in (str(path), os.path.relpath(path, working)))
        if re.search(rf"(?<![\w./-])(\./)?({names})/?(?![\w./-])", said):
            yield path


def _paths(errors: Errors, signs: tuple[str, ...], working: Path, home: Path) -> list[Path]:
    """The last path of each such line, since the first may be the program's own."""
    named = [found[-1] for line in errors.with_any(signs) if (found := _PATH.findall(line))]
    paths = (home / each[2:] if each.startswith("~/") else working / each for each in named)
    return [*dict.fromkeys(Path(os.path.normpath(path)) for path in paths)]


def _of_network(line: str, agents: Agents) -> Iterator[str]:
    def says(signs: tuple[str, ...]) -> bool:
        return any(sign in line for sign in signs)

    if says(_NO_SSH) and "ssh-agent" not in agents.allow:
        yield "The sandbox has no way to sign in by SSH (add ssh-agent to agents.allow)"
    elif says(_NO_ROUTE) and agents.network != "open":
        yield "A program ignored the sandbox's proxy, and so had no network (agents.network: open)"
    if says(_NO_LOGIN) and "gh" not in agents.allow:
        yield "The sandbox has no login for gh, or for git over HTTPS (add gh to agents.allow)"
    if says(_NO_SERVER) and agents.network != "open" and (wanted := _LOOPBACK_PORT.search(line)):
        yield (
            f"The sandbox has a loopback of its own (to reach the machine's, add "
            f"{wanted[1]}:{wanted[2]} to agents.network)"
        )
