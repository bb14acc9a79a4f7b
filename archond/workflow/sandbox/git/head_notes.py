"""What a person should know of where HEAD has been during a turn. Blocking."""

import shlex
from collections.abc import Iterator
from contextlib import suppress

from archond.workflow.sandbox.git.folders import SYMBOLIC, GitFolders
from archond.workflow.sandbox.git.refs import RefMoves, spoken


def left_detached(refs: RefMoves, *, is_bisecting: bool) -> Iterator[str]:
    began, ended = refs.before["HEAD"], refs.after["HEAD"]
    if not began.startswith(SYMBOLIC) or ended.startswith(SYMBOLIC):
        return
    why = ", in an unfinished bisection" if is_bisecting else ""
    way = f"`git switch {shlex.quote(spoken(began))}` goes back"
    if refs.rebased:
        why = ", in an unfinished rebase"
        way = "`git rebase --continue` finishes that, and `git rebase --abort` undoes it"
    yield f"The agent left HEAD detached at {spoken(ended)}{why}. It was on {spoken(began)} ({way})"


def switched_back(real: GitFolders, log_before: bytes) -> Iterator[str]:
    """Only HEAD's real log shows that, until the view's takes its place."""
    with suppress(FileNotFoundError):
        log = (real.own / "logs/HEAD").read_bytes()
        if log.startswith(log_before) and b"\tcheckout: moving " in log[len(log_before) :]:
            yield (
                "The checkout was switched and switched back during the turn, so the agent may have"
                " worked on another branch's files (look over what it committed)"
            )
