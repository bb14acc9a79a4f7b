"""The step that ends a run in a container: it asks, and then writes the changes to the folder."""

from functools import partial
from pathlib import Path

import trio

from archond.blocking.waiting import in_thread
from archond.model.container import WRITE_BACK, FolderChanges
from archond.model.pause import Option, Pause
from archond.model.run import RunOutcome
from archond.model.step import Output, WriteBackProgress
from archond.system.folders import discard
from archond.workflow.container.changes import Change
from archond.workflow.container.choosing import chosen
from archond.workflow.container.review import review, summary, worth_showing
from archond.workflow.container.screening import is_obeyed
from archond.workflow.container.storage import Storage, save_review
from archond.workflow.container.write_back import ChangedMeanwhile, write_back
from archond.workflow.engine.context import Visit
from archond.workflow.language.schema import Node

_OPTIONS = [Option("approve", "Write back"), Option("reject", "Discard")]
_WITH_CONFLICTS = [
    Option("approve", "Write back the others"),
    Option("overwrite", "Overwrite them too"),
    Option("reject", "Discard"),
]


class WriteBack(Node, frozen=True, kw_only=True, tag=WRITE_BACK):
    """No file has this node. It follows a workflow's own, and keeps what they ended with."""

    result: str | None
    outcome: RunOutcome | None


async def perform(visit: Visit, node: WriteBack) -> Output:
    storage, progress = Storage(visit.execution.run.plan), visit.progress(WriteBackProgress)
    progress.result, progress.outcome = node.result, node.outcome
    if progress.report is None:
        progress.report = await _settle(visit, storage, progress)
        visit.log("note", progress.report)
        await visit.commit()  # Or a crash would leave a run that misses its container.
    await in_thread(partial(discard, storage.path))
    return await visit.keep(progress.report)


async def _settle(visit: Visit, storage: Storage, progress: WriteBackProgress) -> str:
    """Say what was done. The answer stays in the memo, so that it outlasts a crash or a failure."""
    asked = visit.memo.pause
    if asked and not asked.answer:
        raise visit.pause_at(asked)
    choice = asked.answer.choices[0] if asked and asked.answer else None
    if choice == "reject":
        return "The rest was discarded." if progress.has_begun else "The changes were discarded."
    await in_thread(storage.require)
    await visit.commit()
    tried = None
    while changes := await in_thread(storage.changes):
        is_news = await in_thread(
            partial(storage.has_new_conflicts, asked.id if asked else None, changes)
        )
        if is_news or (choice is None and _needs_approval(visit, changes)):
            raise visit.pause_at(await _question(visit, storage, changes, progress))
        if asked is None and not progress.has_begun:
            visit.log("note", summary(await _reviewed(visit, storage, changes)), key="changes")
        to_make = await in_thread(partial(chosen, changes, overwrite=choice == "overwrite"))
        progress.has_begun = True
        await visit.commit()
        try:
            with trio.CancelScope(shield=True):  # Nobody who cancels wants half of it.
                await in_thread(partial(write_back, storage.folder, storage.layer, to_make))
        except ChangedMeanwhile:
            if changes == tried:  # Comparing again has not shown what is in the way.
                raise
            tried = changes
            continue
        return await in_thread(partial(_report, changes, to_make))
    return "The changes were written back." if progress.has_begun else "Nothing was changed."


def _needs_approval(visit: Visit, changes: list[Change]) -> bool:
    container = visit.execution.run.plan.container
    assert container is not None
    return container.write_back == "approve" or any(is_obeyed(each.path) for each in changes)


async def _reviewed(visit: Visit, storage: Storage, changes: list[Change]) -> FolderChanges:
    """Kept with the run's log, since the container goes."""
    run, masker = visit.execution.run, visit.execution.masker
    found = await in_thread(partial(review, storage.folder, storage.layer, changes, masker))
    await in_thread(partial(save_review, Path(run.changes_path), found))
    return found


async def _question(
    visit: Visit, storage: Storage, changes: list[Change], progress: WriteBackProgress
) -> Pause:
    found = await _reviewed(visit, storage, changes)
    what = "the rest of the run's changes" if progress.has_begun else "the run's changes"
    parts = [f"Write {what} back to {storage.folder}?"]
    if found.conflicts:
        parts.append(f"{found.conflicts} of the files changed there too, since the run began.")
    if any(is_obeyed(each.path) for each in changes):
        parts.append("Some are workflows or settings that later runs obey.")
    question = visit.new_pause(
        "gate",
        gate_type="write_back",
        message=f"{' '.join(parts)}\n\n{summary(found)}",
        form="select",
        options=_WITH_CONFLICTS if found.conflicts else _OPTIONS,
    )
    await in_thread(partial(storage.note_question, question.id, changes))
    return question


def _report(changes: list[Change], made: list[Change]) -> str:
    paths = {each.path for each in made}
    rest = [each for each in worth_showing(changes) if each.path not in paths]
    left_out = sum(bool(each.left_out) for each in rest)
    exceptions = {"kept as in the folder": len(rest) - left_out, "left out": left_out}
    but = ", ".join(f"{count} {words}" for words, count in exceptions.items() if count)
    return f"The changes were written back{f' ({but})' if but else ''}."
