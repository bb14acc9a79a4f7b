"""A watch's files as last reported. They are in the journal, so a change survives any downtime."""

from functools import partial
from itertools import islice
from urllib.parse import quote, unquote

from archond.journal import triggers
from archond.journal.transaction import Transaction
from archond.model.signal import Signal
from archond.triggers.bound import BoundTrigger
from archond.triggers.runtime import TriggerRuntime
from archond.triggers.watch.tree import FileChange, Tree


async def save_baseline(runtime: TriggerRuntime, bound: BoundTrigger, tree: Tree) -> None:
    """Store the files of a watch's first listing, which fire nothing."""
    await save_changes(runtime, bound, tree.take_changes(), None)
    await runtime.commit(lambda tx: triggers.see(tx, bound.source, "files"))


async def save_changes(
    runtime: TriggerRuntime,
    bound: BoundTrigger,
    changes: dict[str, FileChange],
    signal: Signal | None,
) -> None:
    """The receipt goes with the first page, so a crash can repeat a change but never lose one."""

    def write(page: list[tuple[str, FileChange]], signal: Signal | None, tx: Transaction) -> None:
        if signal:
            bound.record(tx, signal)
        versions = {quote(path, errors="surrogateescape"): each.after for path, each in page}
        triggers.keep_files(tx, bound.source, versions)

    left = iter(changes.items())
    while page := list(islice(left, triggers.FILES_AT_ONCE)):
        await runtime.commit(partial(write, page, signal))
        signal = None


async def load(runtime: TriggerRuntime, bound: BoundTrigger, tree: Tree) -> None:
    """Start a tree from the stored files, so that what has changed since then fires."""
    after = ""
    while page := await runtime.read(
        partial(triggers.files_after, source=bound.source, path=after)
    ):
        tree.remember({unquote(path, errors="surrogateescape"): version for path, version in page})
        after = page[-1][0]
        await runtime.sleep(0)  # Lets deliveries in between.
