"""Prunes this home's history, and removes the files of runs that were deleted elsewhere."""

import trio
from msgspec.structs import asdict

from actors.runtime.live import Live
from archond.journal.retention import RUNS_DISCARDED
from archond.log import log
from archond.model.changes import Sweep, TopicChanged
from archond.operations.admin.retention import Prune, prune
from archond.operations.runs.deleting import remove_discarded
from archond.triggers.file import RELOADED

PRUNE_SECONDS = 600
_PROMPTS = {RUNS_DISCARDED, RELOADED, Sweep()}


async def keep_history_short(runtime: Live) -> None:
    """At the start, whenever `[retention]` changes, and then every few minutes."""
    applied, due, doubted, moved = None, 0.0, None, None
    with runtime.changes.subscribe(TopicChanged, look_first=False) as mailbox:
        while True:
            await remove_discarded(runtime)
            if (config := runtime.triggers) is not moved and config.renamings(""):
                from archond.operations.triggers.renaming import move_history

                await move_history(runtime, config)  # Its command may have been cut short.
                moved = config
            limits = None if runtime.triggers.problem else runtime.triggers.retention
            if limits and (limits != applied or trio.current_time() >= due):
                pruned = await prune(runtime.operator, Prune())
                applied, due = limits, trio.current_time() + PRUNE_SECONDS
                if pruned.runs or pruned.receipts or pruned.worktrees:
                    log.info("pruned", **asdict(pruned))
                if pruned.as_of and pruned.as_of != doubted:
                    log.warning("clock_in_doubt", pruned_as_of=(doubted := pruned.as_of))
            while _PROMPTS.isdisjoint(await mailbox.take()):
                pass
