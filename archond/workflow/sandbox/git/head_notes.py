"""What a person should know of where HEAD has been during a turn. Blocking."""

from collections.abc import Iterator
from contextlib import suppress

from archond.workflow.sandbox import advice
from archond.workflow.sandbox.git.folders import SYMBOLIC, GitFolders
from archond.workflow.sandbox.git.refs import RefMoves, spoken, switching_to


def left_detached(real: GitFolders, refs: RefMoves, *, is_bisecting: bool) -> Iterator[str]:
    began, ended = refs.before["HEAD"], refs.after["HEAD"]
    if not began.startswith(SYMBOLIC) or ended.startswith(SYMBOLIC):
        return
    why = ", in an unfinished bisection" if is_bisecting else ""
    way = f"{advice.shown(switching_to(real, began))} goes back"
    if refs.rebased:
        why = ", in an unfinished rebase"
        finish, undo = (advice.git(real.top, "rebase", how) for how in ("--continue", "--abort"))
        way = f"{advice.shown(finish)} finishes that, and {advice.shown(undo)} undoes it"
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
