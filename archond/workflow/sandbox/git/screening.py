"""What a turn may bring into the operator's repository, of held and ignored files. Blocking.

The methods are called in their order here, the last once the refs and the index have moved.
"""

from functools import cached_property

from archond.text import some
from archond.workflow.sandbox.git.authorship import Authorship
from archond.workflow.sandbox.git.folders import GitFolders
from archond.workflow.sandbox.git.held import HeldChanges, HeldPaths
from archond.workflow.sandbox.git.ignoring import IGNORED, OWN_EXCLUDES, IgnoredFiles, IgnoreRules
from archond.workflow.sandbox.git.index import Changes, Entries, Version
from archond.workflow.sandbox.git.objects import object_id
from archond.workflow.sandbox.git.reading import Files
from archond.workflow.sandbox.git.refs import RefMoves
from archond.workflow.sandbox.git.stale import OBEYED, StaleFiles
from archond.workflow.sandbox.git.stashes import Stashes
from archond.workflow.sandbox.git.traces import Traces


class Screening:
    def __init__(
        self,
        real: GitFolders,
        held: HeldPaths,
        refs: RefMoves,
        before: Files,
        after: Files,
        own: str,
        rules: IgnoreRules | None,
    ) -> None:
        self.notes: list[str] = []
        self.problems: list[str] = []
        self._real, self._held, self._refs, self._rules = real, held, refs, rules
        self._own_excludes = before.get(OWN_EXCLUDES, b"")
        self._authorship = Authorship(real, refs, after.get(f"{own}FETCH_HEAD", b""))
        self._stale = StaleFiles(real)
        self._changes = HeldChanges(real, held, refs, self._authorship, self._stale.files)
        self._brought: dict[str, Version | None] = {}

    def check_commits(self) -> None:
        self._changes.check_commits()
        if self._refs.wanted and self._ignored:
            self._ignored.check_commits()

    def to_unstage(self, staged: Changes) -> dict[str, Entries]:
        """Each path with the entries that it gets back."""
        if held := self._changes.to_unstage(staged):
            self.notes.append(f"A change to {some(held)}, {OBEYED}, was unstaged")
        if ignored := self._ignored.to_unstage(staged) if staged and self._ignored else {}:
            self.notes.append(f"{some(ignored)}, {IGNORED}, was unstaged")
        return held | ignored

    def prepare(self, staged: Changes, stashes: Stashes) -> dict[str, Entries]:
        """Record the files that become stale. Give the entries by which the index skips them."""
        if self._changes.is_any_held:
            stashes.leave_out(self._changes.operators)
        if not self._refs.obstacle:
            self._brought = self._changes.brought(staged)
        if self._brought:
            began, ended = self._refs.head_commits
            like = ended or next((each.object for each in self._brought.values() if each), "")
            self._stale.add(self._brought, began or object_id("tree", b"", like=like))
        return self._stale.skip(staged) if self._stale.files and not self._held.is_in_place else {}

    def finish(self, staged: Changes, stashes: Stashes) -> Traces:
        stale, is_in_place = self._stale, self._held.is_in_place
        stale.settle()
        told = set(stale.files)
        if not is_in_place:
            self.notes += stale.ignore_deleted(self._held.paths)
        self.problems += filter(None, [stale.objection(is_in_place=is_in_place)])
        self.notes += [*stale.notes(self._brought), *stashes.notes()]
        self.notes += self._changes.notes({} if self._refs.obstacle else staged, stashes.new, told)
        removed = stashes.left_out | (told - stale.files.keys())
        return Traces(self._real, self._refs, self._authorship, stale, removed)

    @cached_property
    def _ignored(self) -> IgnoredFiles | None:
        """None if the agent saw the rules as they are."""
        if self._rules and self._rules.may_differ(self._real, self._own_excludes):
            return IgnoredFiles(self._real, self._refs, self._authorship)
        return None
