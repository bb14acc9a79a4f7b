"""Telling the real repository what changed in a view. Blocking.

Only what is listed here carries over. Each change is made only if the repository still has what the
view began with, so nothing that somebody else did meanwhile is undone.
"""

import os
import re
import time
from collections.abc import Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from pathlib import Path

from archond.errors import Invalid
from archond.model.base import new_id
from archond.text import some
from archond.workflow.sandbox.git import index
from archond.workflow.sandbox.git.folders import SYMBOLIC, GitFolders
from archond.workflow.sandbox.git.objects import require_whole
from archond.workflow.sandbox.git.reading import OBJECT_ID, Files, refs_in

CHECKOUT_FILE = re.compile(
    r"(ORIG|FETCH|MERGE|CHERRY_PICK|REVERT|REBASE)_HEAD|MERGE_(MSG|MODE|AUTOSTASH)|SQUASH_MSG"
    r"|AUTO_MERGE|logs/HEAD|info/exclude"
    # A merge strategy is the name of a program.
    r"|(rebase-apply|rebase-merge|sequencer)/(?!strategy)\w[\w.-]*"
)
UNFINISHED = ("rebase-apply", "rebase-merge", "sequencer")
_HARMLESS_TODO = re.compile(
    rb"\s*(#|$|(p|pick|r|reword|e|edit|s|squash|f|fixup|b|break|d|drop|l|label|t|reset|m|merge"
    rb"|u|update-ref|noop|revert)(\s|$))"
)
_HARMLESS_OPTION = re.compile(rb"\[options\]$|\t(?!strategy)[a-z-]+ = [\w-]+$")
# A replacement changes what any commit seems to hold.
_FOR_ONE_TURN = ("refs/replace/", "refs/bisect/")
_STAYS_BEHIND = (*_FOR_ONE_TURN, "refs/stash")
_TRACKING = re.compile(r"branch\..+\.(remote|pushremote|merge|rebase|description)")
_HOLDS_REFS = re.compile(r"refs/|packed-refs$|HEAD$")
_REASON = "agent's turn"
_LOCK_SECONDS = 5


class CarryOver:
    def __init__(self, real: GitFolders, own: str) -> None:
        self.notes: list[str] = []
        self.problems: list[str] = []
        """Why some of the agent's work is not where it left it."""
        self._real, self._own = real, own

    def apply(self, before: Files, after: Files, index_time: int) -> None:
        changed = {
            path for path in before.keys() | after.keys() if before.get(path) != after.get(path)
        }
        if not changed:
            return
        own = self._own
        if "shallow" in changed:
            self._carry_shallow(after.get("shallow"))
        is_in_step, staged = True, after.get(f"{own}index") if f"{own}index" in changed else None
        with ThreadPoolExecutor(1) as beside:  # Each takes a while in a large repository.
            checked = beside.submit(index.require_inside, self._real, staged)
            if any(_HOLDS_REFS.match(path.removeprefix(own)) for path in changed):
                is_in_step = self._carry_refs(refs_in(before, own), refs_in(after, own))
            checked.result()
        if "logs/refs/stash" in changed:
            self._carry_stashes(*(_stashes(f.get("logs/refs/stash")) for f in (before, after)))
        if is_in_step:
            self._carry_checkout_files(
                {p[len(own) :]: after.get(p) for p in changed if p.startswith(own)}
            )
            if staged is not None:
                self._carry_index(before.get(f"{own}index"), staged, index_time)
        if left := [
            p for p in changed if p in after and p.removeprefix(own).startswith(_FOR_ONE_TURN)
        ]:
            self.notes.append(f"The agent's {some(left)} in git held for its turn only")
        if "config" in changed:
            self._carry_tracking(before["config"], after.get("config", before["config"]))
        if hooks := [path for path in changed if path.startswith("hooks/")]:
            self.notes.append(f"The agent's change to git's {some(hooks)} was not kept")

    def _carry_refs(self, before: dict[str, str], after: dict[str, str]) -> bool:
        """Whether the checkout's HEAD is now where the agent left it."""
        if "HEAD" not in after:
            raise Invalid("The agent left git's folder without a HEAD")
        moves = {
            name: after.get(name)
            for name in before.keys() | after.keys()
            if before.get(name) != after.get(name) and not name.startswith(_STAYS_BEHIND)
        }
        if not moves:
            return True
        real, now = self._real, self._real.refs()
        moves = {name: value for name, value in moves.items() if now.get(name) != value}
        require_whole(real, _object_ids(moves), _object_ids(now))
        others = moves.keys() - {"HEAD", now["HEAD"].removeprefix(SYMBOLIC)}
        heads = real.heads().values() if others else ()
        elsewhere = others & {head.removeprefix(SYMBOLIC) for head in heads}
        clashes = {n for n in moves if now.get(n) != before.get(n) or n in elsewhere}
        is_in_step = not clashes & {"HEAD", after["HEAD"].removeprefix(SYMBOLIC)}
        if not is_in_step and "HEAD" in moves:
            clashes.add("HEAD")
        for name in sorted(clashes):
            self._set_aside(name, moves.pop(name), moves, name in elsewhere)
        self._move(moves, now)
        return is_in_step

    def _set_aside(
        self, name: str, value: str | None, moves: dict[str, str | None], is_checked_out: bool
    ) -> None:
        if name.startswith("refs/remotes/"):
            return  # Another fetch was as good.
        why = "is checked out elsewhere" if is_checked_out else "was moved by something else"
        problem = f"{name} {why}, so the agent's change to it was not made"
        if value and not value.startswith(SYMBOLIC):
            moves[kept := f"refs/archon/kept/{new_id()[:8]}"] = value
            problem += f". Its commit is kept as {kept}"
        self.problems.append(problem)

    def _move(self, moves: dict[str, str | None], now: dict[str, str]) -> None:
        deletions, updates, links = [], [], {}
        for name, value in moves.items():
            old = now.get(name)
            expected = "" if old is None or old.startswith(SYMBOLIC) else old
            if value is None:
                deletions.append(f"delete {name}\0{expected}\0")
            elif not value.startswith(SYMBOLIC):
                updates.append(f"update {name}\0{value}\0{expected if old else '0' * len(value)}\0")
            elif name == "HEAD" or name.startswith("refs/remotes/"):
                links[name] = value.removeprefix(SYMBOLIC)
        # Git can't move a branch and the HEAD that names it at once, nor turn `a` into `a/b`.
        head = [update for update in updates if update.startswith("update HEAD\0")]
        for batch in filter(None, (deletions, [u for u in updates if u not in head], head)):
            words = ("update-ref", "--no-deref", "-m", _REASON, "--stdin", "-z")
            self._real.git(*words, stdin=os.fsencode("".join(batch)))
        for name, target in links.items():
            self._real.git("symbolic-ref", "-m", _REASON, name, target)
        if gone := [
            f"{name} (was {now[name][:12]})"
            for name, value in moves.items()
            if value is None and name.startswith(("refs/heads/", "refs/tags/"))
        ]:
            self.notes.append(f"The agent deleted {', '.join(sorted(gone))}")

    def _carry_stashes(self, before: dict[str, str], after: dict[str, str]) -> None:
        """All checkouts share the one list, so it is changed entry by entry."""
        for commit in before.keys() - after.keys():
            if commit in (listed := self._real.git("stash", "list", "--format=%H").split()):
                self._real.git("stash", "drop", f"stash@{{{listed.index(commit)}}}")
        for commit, message in after.items():
            if commit not in before:
                self._real.git("stash", "store", f"--message={message}", commit)

    def _carry_shallow(self, content: bytes | None) -> None:
        """The commits whose parents are missing."""
        if not all(map(OBJECT_ID.fullmatch, os.fsdecode(content or b"").split())):
            raise Invalid("The agent damaged git's list of shallow commits")
        _write(self._real.common / "shallow", content)

    def _carry_checkout_files(self, changes: dict[str, bytes | None]) -> None:
        """Among them is a merge or rebase that is under way, for the next step to go on with."""
        for path, content in changes.items():
            if CHECKOUT_FILE.fullmatch(path) or (content is None and path.startswith(UNFINISHED)):
                harmless = content and _made_harmless(path, content)
                _write(self._real.own / path, harmless)
                if harmless != content:
                    self.notes.append(f"Commands that the agent left in git's {path} were not kept")
        for name in UNFINISHED:
            with suppress(OSError):  # Only an empty one goes.
                (self._real.own / name).rmdir()

    def _carry_index(self, before: bytes | None, after: bytes, written_at: int) -> None:
        real = self._real
        with _lock_file(real.own / "index") as lock:
            if index.are_alike(real, now := index.of(real), before):
                lock.write_bytes(after)
                os.utime(lock, ns=(written_at, written_at))
                lock.replace(real.own / "index")
            elif not any(index.are_alike(real, after, other) for other in (before, now)):
                self.problems.append(
                    "Something else changed git's index during the turn, so what the agent staged"
                    " is not staged. Its files are as it left them"
                )

    def _carry_tracking(self, before: bytes, after: bytes) -> None:
        old, new = self._settings(before), self._settings(after)
        # A remote may also be a folder, whose hooks a later push would run.
        remotes = {".", *self._real.git("remote").split("\n")}
        foreign = {
            key.rpartition(".")[0]
            for key, values in new.items()
            if key.endswith(".remote") and not remotes.issuperset(values)
        }
        dropped = []
        for key in sorted(old.keys() | new.keys()):
            if (values := new.get(key, [])) == old.get(key, []):
                continue
            if (
                not _TRACKING.fullmatch(key)
                or key.rpartition(".")[0] in foreign
                or (key.endswith("remote") and not remotes.issuperset(values))
            ):
                dropped.append(key)
                continue
            _once_free(self._real.common / "config")
            if values:
                self._real.git("config", "--local", "--replace-all", "--", key, values[-1])
            else:
                with suppress(Invalid):  # It is gone already.
                    self._real.git("config", "--local", "--unset-all", "--", key)
        if dropped:
            self.notes.append(f"The agent's git setting {some(dropped)} held for its turn only")

    def _settings(self, content: bytes) -> dict[str, list[str]]:
        found: dict[str, list[str]] = {}
        for key, value in self._real.settings_in(content):
            found.setdefault(key, []).append(value)
        return found


def _object_ids(refs: Mapping[str, str | None]) -> set[str]:
    return {value for value in refs.values() if value and not value.startswith(SYMBOLIC)}


def _made_harmless(path: str, content: bytes) -> bytes:
    if "todo" in path:
        kept = filter(_HARMLESS_TODO.match, content.split(b"\n"))
        return b"\n".join(kept)
    if path == "sequencer/opts":
        return b"".join(
            line + b"\n" for line in filter(_HARMLESS_OPTION.match, content.split(b"\n"))
        )
    return b"\n" if path == "rebase-apply/apply-opt" else content


def _stashes(log: bytes | None) -> dict[str, str]:
    """Each commit with its message, from the oldest."""
    entries = re.findall(
        r"(?m)^\w+ ([0-9a-f]{40,64}) [^\t\n]*\t([^\n\0]*)", os.fsdecode(log or b"")
    )
    return dict(entries)


def _write(path: Path, content: bytes | None) -> None:
    if content is None:
        path.unlink(missing_ok=True)
        return
    path.parent.mkdir(exist_ok=True)
    with _lock_file(path) as lock:
        lock.write_bytes(content)
        lock.replace(path)


@contextmanager
def _lock_file(path: Path) -> Iterator[Path]:
    """Git's own way: whoever makes `NAME.lock` may write it, and rename it to `NAME`."""
    lock = _once_free(path)
    lock.touch(exist_ok=False)
    inode = lock.stat().st_ino
    try:
        yield lock
    finally:
        with suppress(FileNotFoundError):
            if lock.stat().st_ino == inode:
                lock.unlink()


def _once_free(path: Path) -> Path:
    """Give the lock of `path`, after waiting a while for it to go. Git would fail at once."""
    lock, until = path.with_name(f"{path.name}.lock"), time.monotonic() + _LOCK_SECONDS
    while lock.exists() and time.monotonic() < until:
        time.sleep(0.01)
    return lock
