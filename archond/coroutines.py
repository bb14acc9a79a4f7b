"""Running a command without an event loop.

The problem
-----------
Operations are `async def`, because the daemon runs many at once on trio. So are asyncclick's
parser and dispatcher. But a command such as `archon workflow runs` does one thing and exits, and
importing trio would be a large part of its time. We want each operation written once, and a short
command that never imports trio.

Why it can be done
------------------
`await` by itself does not need a loop. It calls into another coroutine, much as a function call
does. A loop is needed only when something at the bottom of that chain *suspends*: it yields, to
say "wake me when the socket is readable". If nothing suspends, the first `send(None)` runs the
whole chain, and the result comes out in `StopIteration`. That is all that `without_loop` does.

An operation waits only through its `Runtime` (operations/base.py), and there are two of those:

                        Live, with actors                  Cold, in a command
    read, commit        may wait for the journal's writer  runs the transaction here
    offload(work)       runs `work` in a thread            calls `work`
    sleep               trio.sleep                         time.sleep
    start(runs)         leaves them to the runs' actors    spawns a detached process for each

Cold's methods are `async def` with no `await` in them: they block where Live's suspend. Blocking
harms nobody, as a command has no other task.

The ways that a command takes
-----------------------------
`cli.main` drives asyncclick with `without_loop`, and asyncclick calls the command, which is a plain
function. The command then picks one of these from cli/support/:

    call ---- a daemon answers ---> POST to the control socket     the daemon's Live
      |
      `------ none does ---.
                           v
    call_here ------------------> without_loop(operation)          Cold, and no loop
    call_here_on_trio ----------> trio.run(operation)              Cold, on a loop
    execute_runs ---------------> trio.run(the run's actor)        a Live of the command's own

Calls of `without_loop` nest freely. And because no loop is running while
a command's function is, the last two can start trio in the ordinary way.

The rules
---------
1. An operation awaits only its runtime, other operations and `archond.blocking.waiting`, which also
   blocks where there is no loop. One that must really suspend, to talk to a plugin or a push
   service, says "This needs trio" and is called with `call_here_on_trio`.
2. A command is `def`, never `async def`.
3. No module that a short command imports may import trio at its top. tests/cli/test_commands.py
   checks what such a command imports.

Breaking the first two fails at once, and never hangs: trio's functions raise when no loop is
running, and `without_loop` raises if anything else suspends.
"""

import sys
from collections.abc import Coroutine
from typing import Any, TypeVar

T = TypeVar("T")

_held: list[object] = []
"""For each `without_loop` under way, the trio task that called it, if one did."""


def without_loop(coroutine: Coroutine[Any, Any, T]) -> T:
    """Run a coroutine to its end, and give its result. It must never suspend."""
    _held.append(task := _trio_task())
    try:
        coroutine.send(None)
    except StopIteration as finished:
        return finished.value  # type: ignore[no-any-return]
    finally:
        _held.remove(task)
    raise RuntimeError(f"{coroutine} needs an event loop")


def may_suspend() -> bool:
    """Whether trio drives the caller. It does not below `without_loop`, even within a task."""
    task = _trio_task()
    return task is not None and task not in _held


def _trio_task() -> object:
    """Found without importing trio, which another thread may be in the middle of."""
    lowlevel = getattr(sys.modules.get("trio"), "lowlevel", None)
    return lowlevel.current_task() if lowlevel and lowlevel.in_trio_task() else None
