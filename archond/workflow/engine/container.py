"""What differs for a run in a container: its start, its steps' turns, and its end."""

import os
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping, Sequence
from contextlib import asynccontextmanager
from functools import partial
from itertools import chain
from pathlib import Path
from typing import Any
from weakref import WeakValueDictionary

import trio

from archond.blocking.waiting import in_thread
from archond.keeper.protocol import Exit
from archond.model.run import Ending
from archond.model.step import WriteBackProgress
from archond.workflow.container.steps import contained
from archond.workflow.container.storage import Storage
from archond.workflow.engine.context import Execution, Frame, Visit
from archond.workflow.engine.scheduler import raise_failures, run_frame
from archond.workflow.engine.write_back import WriteBack, perform
from archond.workflow.sandbox.aftermath import clear_up
from archond.workflow.sandbox.command import ProgramCall
from archond.workflow.sandbox.refusals import Errors

STEP = "[write-back]"
"""No node can have this id."""

_LOOK_SECONDS = 0.2
_turns: WeakValueDictionary[str, trio.Lock] = WeakValueDictionary()
"""By container. A run and its children are executed by one process."""


async def run_contained(frame: Frame, work: Callable[[Frame], Awaitable[Ending]]) -> Ending:
    """`work` runs the workflow's own nodes. Write-back is left to the run at the top."""
    execution = frame.execution
    storage, is_top = Storage(execution.run.plan), not execution.run.parent_id
    if (ending := _earlier_ending(execution)) is None:
        await in_thread(storage.create if is_top and not execution.steps else storage.require)
        ending = await work(frame)
    if is_top:
        await _write_back(frame, ending)
    return ending


@asynccontextmanager
async def alone_in_container(visit: Visit, attempt: str) -> AsyncIterator[None]:
    """Linux gives no meaning to two overlays on one layer, so the steps take turns."""
    execution = visit.execution
    if attempt in execution.processes.started:
        yield  # It was taken over. The others find its lock on the disk.
        return
    storage = Storage(execution.run.plan)
    async with _turns.setdefault(str(storage.path), trio.Lock()):
        while await in_thread(storage.is_in_use):  # noqa: ASYNC110 - a lock gives no event.
            await trio.sleep(_LOOK_SECONDS)
        visit.pause_if_stopping()
        yield


async def run_inside(
    visit: Visit, argv: Sequence[str], *, env: Mapping[str, str], attempt: str, **how: Any
) -> Exit:
    """As `Processes.run`, for a bash or script step."""
    execution, errors = visit.execution, Errors()
    run, processes = execution.run, execution.processes
    folder = Path(run.agents_path, attempt)
    command = ProgramCall(["false"], {}, {})  # One that was taken over is not started again.
    try:
        if attempt not in processes.started:
            command, secrets = await in_thread(
                partial(contained, argv, env, execution.environment, execution.home, run, folder)
            )
            processes.mask([(name, os.fsencode(value)) for name, value in secrets.items()])
        ended = await processes.run(
            command.argv, env=command.env, files=command.files, attempt=attempt, **how
        )
        errors.hear(f"{ended.last_words}\n".encode(errors="replace"))
        return ended
    finally:
        if not processes.were_let_go:
            with trio.CancelScope(shield=True):
                found = await in_thread(partial(clear_up, folder, errors))
            for number, note in enumerate(chain(*found)):
                visit.log("note", note, key=f"{attempt} {number}")


def _earlier_ending(execution: Execution) -> Ending | None:
    """Once write-back has begun, no node runs again: it could change what a person has seen."""
    step = execution.steps.get(STEP)
    progress = step.memo.progress if step else None
    if not isinstance(progress, WriteBackProgress):
        return None
    return Ending("completed", result=progress.result, outcome=progress.outcome)


async def _write_back(frame: Frame, ending: Ending) -> None:
    execution = frame.execution
    execution.performers = {**execution.performers, WriteBack: perform}
    node = WriteBack(id=STEP, result=ending.result, outcome=ending.outcome)
    last = Frame(execution, frame.linked, [node], {}, frame.options)  # type: ignore[list-item]
    await run_frame(last)
    raise_failures(last)
