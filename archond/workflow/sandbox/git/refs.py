"""Moving the real refs as the agent moved the view's, but for those that clash. Blocking."""

import os
from collections.abc import Mapping, Sequence
from functools import cached_property

from archond.errors import Invalid
from archond.model.base import new_id
from archond.workflow.sandbox import advice
from archond.workflow.sandbox.git import history
from archond.workflow.sandbox.git.folders import SYMBOLIC, GitFolders
from archond.workflow.sandbox.git.index import Changes
from archond.workflow.sandbox.git.objects import require_whole

# A replacement changes what any commit seems to hold.
FOR_ONE_TURN = ("refs/replace/", "refs/bisect/")
KEPT = "refs/archon/kept/"
REMOTES = "refs/remotes/"
STASH = "refs/stash"
_REASON = "agent's turn"


class RefMoves:
    """The moves are worked out first, and any of them can be refused until `make`.

    HEAD, its branch and the index only make sense together: a branch that moves under an index
    that stays shows as a staged revert of the move. So the checkout follows the agent with all
    three, or with none.
    """

    def __init__(
        self, real: GitFolders, before: dict[str, str], after: dict[str, str], rebased: str | None
    ) -> None:
        """`rebased` is the branch that an unfinished rebase will end on."""
        if "HEAD" not in after:
            raise Invalid("The agent left git's folder without a HEAD")
        self.before, self.after, self.rebased = before, after, rebased
        self.obstacle: str | None = None
        """Why the checkout does not follow the agent, if it does not."""
        self.is_switched = False
        """Whether something else has taken the checkout to another branch."""
        self.problems: list[str] = []
        self._real, self._head = real, real.head()
        self._refused: dict[str, list[str]] = {}
        self._then: dict[str, Sequence[str] | None] = {}
        self._elsewhere: set[str] = set()
        self._changes: dict[tuple[str | None, str | None], Changes] = {}
        self.wanted = {
            name: after.get(name)
            for name in before.keys() | after.keys()
            if before.get(name) != after.get(name)
            and not name.startswith((*FOR_ONE_TURN, STASH))
            and self.now.get(name) != after.get(name)
        }
        """Each ref's new value, or None for one that goes."""
        self.moves = dict(self.wanted)
        """Those that are not refused."""
        if self.moves:
            tips, known = (set(object_ids(each).values()) for each in (self.moves, self.now))
            require_whole(real, tips, known)
        self._refuse_if_switched()
        self._refuse_clashes()

    @cached_property
    def now(self) -> dict[str, str]:
        """The real refs, before any is moved."""
        return self._real.refs()

    @property
    def head_commits(self) -> tuple[str | None, str | None]:
        """The one that the checkout is at, and the one that it will be at."""
        moved = {**self.now, **self.moves}
        return self.now.get(_branch(self.now["HEAD"])), moved.get(_branch(moved["HEAD"] or ""))

    def head_changes(self) -> Changes:
        """Between those two."""
        if not self.moves:
            return {}
        if (commits := self.head_commits) not in self._changes:
            self._changes[commits] = history.changes(self._real, *commits)
        return self._changes[commits]

    @property
    def agents_commit(self) -> str | None:
        """The one that its own HEAD ended at, if it moved any ref."""
        return self.after.get(_branch(self.after["HEAD"]))

    def refuse(self, name: str, why: str, then: Sequence[str] | None = ()) -> None:
        """`then` is what to run after taking its commit. With None, no way to take it is given."""
        if why not in self._refused.get(name, [why]):
            self._refused[name].append(why)
        self._take_out(name, why)
        if self._then.get(name, ()) is not None:
            self._then[name] = then
        if name in ("HEAD", _branch(self.after["HEAD"]), self.rebased):
            self.leave_checkout(why)

    def leave_checkout(self, why: str) -> None:
        self.obstacle = self.obstacle or why
        for name in (_branch(self._head), "HEAD"):
            self._take_out(name, why)

    def make(self) -> list[str]:
        """Give the notes. What was refused is kept, and is among the `problems`."""
        moves = dict(self.moves)
        for name, reasons in self._refused.items():
            value, why = self.wanted[name], ". ".join(reasons)
            it = "it" if reasons[-1].startswith(f"{name} ") else name
            problem = f"{why}, so the agent's change to {it} was not made"
            if value and not value.startswith(SYMBOLIC):
                moves[kept := KEPT + new_id()[:8]] = value
                problem += f". Its commit is kept as {kept} ({self._ways(name, kept)})"
            self.problems.append(problem)
        self._move(moves)
        gone = [
            f"{name} (was {self.now[name][:12]})"
            for name, value in moves.items()
            if value is None and name.startswith(("refs/heads/", "refs/tags/"))
        ]
        return [f"The agent deleted {', '.join(sorted(gone))}"] if gone else []

    def _ways(self, name: str, kept: str) -> str:
        top, old = self._real.top, self.now.get(_branch(self._head))
        look = advice.git(top, "log", "-p", f"{old[:12]}..{kept}" if old else kept)
        ways = f"{advice.shown(look)} shows it"
        if (then := self._then.get(name, ())) is not None:
            ways += f"; {advice.shown(*self._taking(name, kept, then))} takes it"
        return ways

    def _taking(self, name: str, kept: str, then: Sequence[str]) -> list[str]:
        """The checkout's files have the agent's changes already, which stops a plain merge."""
        real, began, now = self._real, self.before["HEAD"], self.now
        is_free = now.get(name) == self.before.get(name) and name not in self._elsewhere
        # With the value that it has now, so that this does nothing once it has moved on.
        expected = [] if name == "HEAD" else [now.get(name, "")]
        move = advice.git(real.top, "update-ref", "--no-deref", name, kept, *expected)
        start = _branch(began)
        has_stayed = now.get(start) == self.before.get(start) or (
            self.is_switched and start == "HEAD"
        )
        if is_free and has_stayed and name == _branch(self.after["HEAD"]):
            back = [switching_to(real, began)] if self.is_switched else []
            enter = (
                []
                if name in (start, "HEAD")
                else [advice.git(real.top, "symbolic-ref", "HEAD", name)]
            )
            return [*back, move, *enter, advice.git(real.top, "reset", "-q"), *then]
        if name == _branch(self._head):
            merge = advice.git(real.top, "merge", "--autostash", "--no-edit", kept)
            return [advice.git(real.top, "add", "-A"), merge]
        if is_free and name != "HEAD":
            return [move]
        return [advice.git(real.top, "branch", f"kept-{kept.removeprefix(KEPT)}", kept)]

    def _take_out(self, name: str, why: str) -> None:
        if name in self.moves:
            del self.moves[name]
            if not name.startswith(REMOTES):  # Another fetch was as good.
                self._refused[name] = [why]

    def _refuse_if_switched(self) -> None:
        """A switch changes the files under the agent, so its commits may hold the difference."""
        began, ended, head = self.before["HEAD"], self.after["HEAD"], self._head
        if head in (began, ended) or not any(each.startswith(SYMBOLIC) for each in (began, head)):
            return
        why = f"The checkout was switched from {spoken(began)} to {spoken(head)} during the turn"
        self.is_switched = True
        for each in (began, ended):
            self._take_out(_branch(each), why)
        self.leave_checkout(why)

    def _refuse_clashes(self) -> None:
        others = self.moves.keys() - {"HEAD", _branch(self._head)}
        if others:
            self._elsewhere = others & set(map(_branch, self._real.heads().values()))
        # With the branch that it went to: its index is for the commit that the branch had then.
        entered = {_branch(self.after["HEAD"])} if "HEAD" in self.moves else set()
        for name in sorted(self.moves.keys() | entered):
            if name in self._elsewhere:
                self.refuse(name, f"{name} is checked out elsewhere")
            elif self.now.get(name) not in (self.before.get(name), self.after.get(name)):
                self.refuse(name, f"{name} was moved by something else")

    def _move(self, moves: dict[str, str | None]) -> None:
        deletions, updates, links = [], [], {}
        for name, value in moves.items():
            old = self.now.get(name)
            expected = "" if old is None or old.startswith(SYMBOLIC) else old
            if value is None:
                deletions.append(f"delete {name}\0{expected}\0")
            elif not value.startswith(SYMBOLIC):
                updates.append(f"update {name}\0{value}\0{expected if old else '0' * len(value)}\0")
            elif name == "HEAD" or name.startswith(REMOTES):
                links[name] = value.removeprefix(SYMBOLIC)
        # Git can't move a branch and the HEAD that names it at once, nor turn `a` into `a/b`.
        head = [update for update in updates if update.startswith("update HEAD\0")]
        for batch in filter(None, (deletions, [u for u in updates if u not in head], head)):
            words = ("update-ref", "--no-deref", "-m", _REASON, "--stdin", "-z")
            self._real.git(*words, stdin=os.fsencode("".join(batch)))
        for name, target in links.items():
            self._real.git("symbolic-ref", "-m", _REASON, name, target)


def object_ids(refs: Mapping[str, str | None]) -> dict[str, str]:
    """Those refs that name an object."""
    return {name: value for name, value in refs.items() if value and not value.startswith(SYMBOLIC)}


def spoken(head: str) -> str:
    """What a HEAD is on, as a person would write it in a command."""
    return _branch(head).removeprefix("refs/heads/") if head.startswith(SYMBOLIC) else head[:12]


def switching_to(real: GitFolders, head: str) -> str:
    """The command for that."""
    how = [] if head.startswith(SYMBOLIC) else ["--detach"]
    return advice.git(real.top, "switch", *how, spoken(head))


def _branch(head: str) -> str:
    """The ref that a commit would move."""
    return head.removeprefix(SYMBOLIC) if head.startswith(SYMBOLIC) else "HEAD"
