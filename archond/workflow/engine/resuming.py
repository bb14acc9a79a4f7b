"""The rules by which a run goes on from the journal. Nothing here does I/O."""

# The model
# =========
#
# The engine keeps no position. Each execution of a run walks the graph from its first node, and
# asks at each node what became of it last time. The journal has at most one step for each path,
# and that step is all there is to go by. So one piece of code serves a first start, an answer, a
# timer, `workflow resume`, and a crash. At a node, one of three things happens:
#
#   reuse       The recorded step is the node's result. Nothing runs.
#   go on       The node runs with the memo that it left: a loop is in the same round, a wait has
#               the same deadline, a `workflow` node has the same child run.
#   begin anew  The node runs with an empty memo.
#
# Basis: is the step still about the same thing?
# ----------------------------------------------
# A step records a fingerprint of the states and outputs of the nodes that it depends on. If one
# of those runs again and gives something else, the basis differs and the step is stale; if it
# gives the same, the step is still good. Staleness thus spreads exactly as far as outputs change.
#
# Epoch: which pass through these nodes is this?
# ----------------------------------------------
# The nodes of a loop group have the same paths in every round, and the first of them depends on
# nothing. By dependencies alone, round 2 would reuse round 1. So each frame has an epoch, which
# is part of every basis in it:
#
#   the workflow itself   ""
#   a loop group's round  the outer epoch, the group's generation, and the round's number
#   an included block     the basis of its `include` node when it began, since the block's first
#                         nodes depend on all that the `include` does. With `always_run`, the
#                         node's generation too.
#
# Generation: how often has this node begun anew?
# -----------------------------------------------
# Work that lies outside a node's own step needs a new name when the node starts over, or it would
# be found and reused: the steps of a group's round 1, and child runs, whose key has the
# generation in it. Going on keeps the generation, and so finds the same work.
#
# The decision
# ------------
#
#   recorded step         same basis                                  another basis
#   --------------------  ------------------------------------------  -------------
#   completed             reuse (1)                                   begin anew
#   skipped               begin anew: its conditions are tested (2)   begin anew
#   failed                reuse: the failure stays (3)                begin anew
#   failed, `run_again`   go on                                       begin anew
#   running               go on                                       begin anew
#   paused                go on                                       go on (4)
#
# (1) A node with `always_run`, or a block that holds one, begins anew instead. Not after a
#     shutdown, though: nobody decided to resume, so nothing is repeated.
# (2) A step skipped by `on_timeout` did run, so after a pause it counts as completed does.
#     Resuming a failed run gives it another try.
# (3) Answering a gate must not quietly repeat a step that failed beside it. A failed step gets
#     `run_again` when its failed run is resumed, or when it was stopped from outside.
# (4) A question keeps its id and a timer its deadline, whatever an `always_run` node before it
#     says this time. An attention wait notices if its own text has changed, and asks once more.
#
# Pauses
# ------
# A node pauses by recording the pause in its memo and raising `Paused`. Its siblings run to their
# ends, and may pause too. The run's row has room for one pause, which `endings.foremost` picks,
# and an answer is stored there. The other pauses wait in their steps, and come up in turn.
#
# The run's pause says why an execution began: it is None for a first start or a failed run, and
# is otherwise the pause that has ended. But the execution may pause again, say for a shutdown,
# before it reaches the node concerned, and the new pause then replaces the old. So an execution
# first copies its reason into the steps: the answer into the step that asked, or `run_again` into
# each failed step. These are committed no later than the new pause.
#
# Taking over
# -----------
# A daemon that stops or dies does not end its executions: their steps go on in the keeper, and the
# next daemon walks the graph again under the same execution number. That must look like no event at
# all. So a step that this execution has completed or skipped is reused whatever it says of itself,
# one that it has failed stays failed, and a running one keeps its attempt. Its node then asks the
# keeper for that same attempt, and gets the process that runs, or the exit that was recorded.

import hashlib
from collections.abc import Mapping, Sequence

from msgspec.structs import replace

from archond.model.run import Run
from archond.model.step import Memo, Step


def basis_of(epoch: str, dependencies: Sequence[Step]) -> str:
    """Stored steps hold this value. Computing it another way would repeat their work."""
    if not dependencies:
        return epoch
    made_from = [epoch, *(f"{step.state}:{step.output}" for step in dependencies)]
    return hashlib.blake2b("\0".join(made_from).encode(), digest_size=8).hexdigest()


def steps_told_why(steps: Mapping[str, Step], run: Run) -> list[Step]:
    """The steps that change when the reason for this execution is copied into them."""
    if (resumed_from := run.pause) is None:
        failed = (step for step in steps.values() if step.state == "failed")
        earlier = (step for step in failed if step.memo.execution != run.execution)
        return [replace(step, memo=replace(step.memo, run_again=True)) for step in earlier]
    asker = steps.get(resumed_from.node_id)
    asked = asker.memo.pause if asker else None
    if asker and asked and asked.id == resumed_from.id and resumed_from.answer:
        return [replace(asker, memo=replace(asker.memo, pause=resumed_from))]
    return []


def is_reused(earlier: Step, basis: str, run: Run, *, always_runs: bool) -> bool:
    if earlier.memo.basis != basis:
        return False
    if earlier.state == "failed":
        return not earlier.memo.run_again
    if earlier.memo.execution == run.execution:
        return earlier.state in ("completed", "skipped")
    timed_out = earlier.state == "skipped" and earlier.memo.timed_out and run.pause is not None
    if earlier.state != "completed" and not timed_out:
        return False
    return not always_runs or (run.pause is not None and run.pause.kind == "shutdown")


def is_taken_over(step: Step, run: Run) -> bool:
    return step.state == "running" and step.memo.execution == run.execution


def starting_memo(earlier: Step | None, basis: str, run: Run) -> Memo:
    """The memo for a node whose step is not reused: its own to go on with, or an empty one."""
    if earlier is None:
        return Memo(basis, execution=run.execution)
    is_unfinished = earlier.state in ("running", "failed") and earlier.memo.basis == basis
    if not (is_unfinished or earlier.state == "paused"):
        return Memo(basis, earlier.memo.generation + 1, run.execution)
    memo = replace(earlier.memo.copy(), basis=basis, execution=run.execution, run_again=False)
    if is_taken_over(earlier, run):
        return memo
    return replace(memo, attempt=None, allowance_usd=None, checkout=None, folder=None)
