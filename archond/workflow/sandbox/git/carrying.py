"""Telling the real repository what changed in a view. Blocking.

Only what is listed here carries over. Each change is made only if the repository still has what the
view began with, so nothing that somebody else did meanwhile is undone.
"""

import os
import re
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import NamedTuple

from archond.errors import Invalid
from archond.text import some
from archond.workflow.sandbox import advice
from archond.workflow.sandbox.git import head_notes, index, locks, merging
from archond.workflow.sandbox.git.folders import GitFolders
from archond.workflow.sandbox.git.held import HeldPaths
from archond.workflow.sandbox.git.ignoring import OWN_EXCLUDES, IgnoreRules, with_operators_rules
from archond.workflow.sandbox.git.index import Changes, Entries
from archond.workflow.sandbox.git.reading import OBJECT_ID, Files, refs_in
from archond.workflow.sandbox.git.refs import FOR_ONE_TURN, RefMoves, switching_to
from archond.workflow.sandbox.git.screening import Screening
from archond.workflow.sandbox.git.stashes import Stashes
from archond.workflow.sandbox.git.traces import Traces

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
_TRACKING = re.compile(r"branch\..+\.(remote|pushremote|merge|rebase|description)")
_HOLDS_REFS = re.compile(r"refs/|packed-refs$|HEAD$")


class _Staged(NamedTuple):
    """The agent's index."""

    before: bytes | None
    after: bytes
    changes: Changes
    written_at: int


class CarryOver:
    def __init__(self, real: GitFolders, own: str, held: HeldPaths | None) -> None:
        """`held` is None for a repository of the agent's own, which has nobody else's work."""
        self.notes: list[str] = []
        self.problems: list[str] = []
        """Why some of the agent's work is not where it left it."""
        self.switched_from: str | None = None
        """The HEAD that the turn began on, if something else has switched the checkout."""
        self.traces: Traces | None = None
        self._real, self._own, self._held = real, own, held
        # The operator may have made a new repository as well.
        self._whose = "The agent's" if held else "The"
        self._lasted = "held for its turn only" if held else "was not kept"

    def apply(
        self, before: Files, after: Files, index_time: int, rules: IgnoreRules | None = None
    ) -> None:
        """In `after`, the index is told to skip what the real one does."""
        changed = {
            path for path in before.keys() | after.keys() if before.get(path) != after.get(path)
        }
        real, own = self._real, self._own
        if "shallow" in changed:
            self._carry_shallow(after.get("shallow"))
        with ThreadPoolExecutor(1) as beside:  # Each takes a while in a large repository.
            reading = beside.submit(self._staged, before, after, index_time)
            refs = self._ref_moves(before, after, changed)
            screen = self._held and Screening(real, self._held, refs, before, after, own, rules)
            if screen:
                screen.check_commits()
            staged = reading.result()
        if refs.is_switched:
            self.switched_from = refs.before["HEAD"]
        stashes = Stashes(real, before, after)
        if screen:
            if staged and not refs.obstacle:
                staged = self._edited(staged, screen.to_unstage(staged.changes))
            skipped = screen.prepare(staged.changes if staged else {}, stashes)
            if staged and skipped:
                staged = self._edited(staged, skipped)
                after[f"{own}index"] = staged.after
        self._carry_refs_and_index(refs, staged)
        stashes.carry()
        if screen:
            self.traces = screen.finish(staged.changes if staged else {}, stashes)
            self.notes += screen.notes
            self.problems += screen.problems
        if screen and not refs.obstacle:
            is_bisecting = f"{own}BISECT_START" in after
            self.notes += head_notes.left_detached(real, refs, is_bisecting=is_bisecting)
            if refs.moves:
                self.notes += head_notes.switched_back(real, before.get(f"{own}logs/HEAD", b""))
        if not refs.obstacle:
            files = {p[len(own) :]: after.get(p) for p in changed if p.startswith(own)}
            if OWN_EXCLUDES in files and not own:
                old = before.get(OWN_EXCLUDES, b"")
                files[OWN_EXCLUDES] = with_operators_rules(real, old, files[OWN_EXCLUDES])
            self._carry_checkout_files(files)
        if left := [
            p for p in changed if p in after and p.removeprefix(own).startswith(FOR_ONE_TURN)
        ]:
            self.notes.append(f"{self._whose} {some(left)} in git {self._lasted}")
        if "config" in changed:
            self._carry_tracking(before["config"], after.get("config", before["config"]))
        if hooks := [path for path in changed if path.startswith("hooks/")]:
            self.notes.append(f"{self._whose} change to git's {some(hooks)} was not kept")

    def _staged(self, before: Files, after: Files, written_at: int) -> _Staged | None:
        old, new = (files.get(f"{self._own}index") for files in (before, after))
        if new is None or new == old:
            return None
        changes = index.changes(self._real, old, new)
        index.require_inside(path for path, change in changes.items() if change.after)
        return _Staged(old, new, changes, written_at)

    def _ref_moves(self, before: Files, after: Files, changed: set[str]) -> RefMoves:
        own = self._own
        names = (after.get(f"{own}{folder}/head-name") for folder in UNFINISHED)
        rebased = next((os.fsdecode(name).strip() for name in names if name), None)
        if not any(_HOLDS_REFS.match(path.removeprefix(own)) for path in changed):
            before = after = {f"{own}HEAD": before[f"{own}HEAD"]}  # There may be thousands more.
        return RefMoves(self._real, refs_in(before, own), refs_in(after, own), rebased)

    def _edited(self, staged: _Staged, entries: dict[str, Entries]) -> _Staged:
        if not entries:
            return staged
        content = index.edited(self._real, staged.after, entries)
        return staged._replace(
            after=content, changes=index.changes(self._real, staged.before, content)
        )

    def _carry_refs_and_index(self, refs: RefMoves, staged: _Staged | None) -> None:
        """The index is locked and merged first, so that no branch moves unless it can follow."""
        path, install = self._real.own / "index", None
        with ExitStack() as stack:
            if staged and not refs.obstacle:
                try:
                    install = stack.enter_context(locks.lock_file(path))
                except FileExistsError as error:
                    if staged.changes:
                        refs.leave_checkout(f"Another git command kept {error.filename}")
                else:
                    self._write_index(install, staged, refs)
            self.notes += refs.make()
            if install:
                install.replace(path)
        self.problems += refs.problems
        if refs.obstacle and not any(refs.obstacle in each for each in refs.problems):
            if staged and staged.changes:
                self.problems.append(
                    f"{refs.obstacle}, so what the agent staged is not staged. Its files are as it"
                    " left them"
                )
            elif refs.is_switched:
                self.problems.append(f"{refs.obstacle}, and later steps would work on that")
            else:
                self.notes.append(f"{refs.obstacle}. Later steps work on what is there now")
        if refs.is_switched:
            back = advice.shown(switching_to(self._real, refs.before["HEAD"]))
            self.problems.append(f"To resume the run, first go back with {back}")

    def _write_index(self, target: Path, staged: _Staged, refs: RefMoves) -> None:
        real, content, written_at = self._real, staged.after, staged.written_at
        if (now := index.of(real)) and (theirs := index.changes(real, staged.before, now)):
            ours = index.without_intents(real, staged.after, staged.changes)
            theirs = index.without_intents(real, now, theirs)
            content, conflicts = merging.merged(real, now, ours, theirs, refs.head_changes())
            written_at = (real.own / "index").stat().st_mtime_ns
            if conflicts:
                self.problems.append(merging.explain(real.top, conflicts))
        target.write_bytes(content)
        os.utime(target, ns=(written_at, written_at))

    def _carry_shallow(self, content: bytes | None) -> None:
        """The commits whose parents are missing."""
        if not all(map(OBJECT_ID.fullmatch, os.fsdecode(content or b"").split())):
            raise Invalid("The agent damaged git's list of shallow commits")
        locks.write(self._real.common / "shallow", content)

    def _carry_checkout_files(self, changes: dict[str, bytes | None]) -> None:
        """Among them is a merge or rebase that is under way, for the next step to go on with."""
        for path, content in changes.items():
            if CHECKOUT_FILE.fullmatch(path) or (content is None and path.startswith(UNFINISHED)):
                harmless = content and _made_harmless(path, content)
                locks.write(self._real.own / path, harmless)
                if harmless != content:
                    self.notes.append(f"The commands in git's {path} were not kept")
        for name in UNFINISHED:
            with suppress(OSError):  # Only an empty one goes.
                (self._real.own / name).rmdir()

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
            locks.once_free(self._real.common / "config")
            if values:
                self._real.git("config", "--local", "--replace-all", "--", key, values[-1])
            else:
                with suppress(Invalid):  # It is gone already.
                    self._real.git("config", "--local", "--unset-all", "--", key)
        if dropped:
            self.notes.append(f"{self._whose} git setting {some(dropped)} {self._lasted}")

    def _settings(self, content: bytes) -> dict[str, list[str]]:
        found: dict[str, list[str]] = {}
        for key, value in self._real.settings_in(content):
            found.setdefault(key, []).append(value)
        return found


def _made_harmless(path: str, content: bytes) -> bytes:
    if "todo" in path:
        kept = filter(_HARMLESS_TODO.match, content.split(b"\n"))
        return b"\n".join(kept)
    if path == "sequencer/opts":
        return b"".join(
            line + b"\n" for line in filter(_HARMLESS_OPTION.match, content.split(b"\n"))
        )
    return b"\n" if path == "rebase-apply/apply-opt" else content
