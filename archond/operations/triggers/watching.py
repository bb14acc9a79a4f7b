"""Keeping a watch trigger's files in the journal, so that a change survives any downtime."""

from functools import partial
from itertools import islice
from urllib.parse import quote, unquote

from archond.journal import triggers
from archond.journal.transaction import Transaction
from archond.model.signal import Signal
from archond.model.trigger import Watch
from archond.operations.base import Runtime
from archond.operations.triggers.firing import Armed, record
from archond.sources.tree import FileChange, Tree


async def take_baseline(runtime: Runtime, armed: Armed, watch: Watch) -> None:
    """For a trigger that is enabled while no daemon runs."""
    if (await runtime.commit(armed.progress)).seen is None:
        tree = Tree(watch, runtime.home.path)
        await runtime.offload(lambda: tree.refresh([""], None))
        await keep_baseline(runtime, armed, tree)


async def keep_baseline(runtime: Runtime, armed: Armed, tree: Tree) -> None:
    await keep(runtime, armed, tree.take_changes(), None)
    await runtime.commit(lambda tx: triggers.see(tx, armed.source, "files"))


async def keep(
    runtime: Runtime, armed: Armed, changes: dict[str, FileChange], signal: Signal | None
) -> None:
    """The receipt goes first. A crash before the last page then repeats a change, at worst."""

    def write(page: list[tuple[str, FileChange]], signal: Signal | None, tx: Transaction) -> None:
        if signal:
            record(tx, armed, signal)
        versions = {quote(path, errors="surrogateescape"): each.after for path, each in page}
        triggers.keep_files(tx, armed.source, versions)

    left = iter(changes.items())
    while page := list(islice(left, triggers.FILES_AT_ONCE)):
        await runtime.commit(partial(write, page, signal))
        signal = None


async def recall(runtime: Runtime, armed: Armed, tree: Tree) -> None:
    """Start a tree from its files as last reported, so that what has changed since then fires."""
    after = ""
    while page := await runtime.read(
        partial(triggers.files_after, source=armed.source, path=after)
    ):
        tree.remember({unquote(path, errors="surrogateescape"): version for path, version in page})
        after = page[-1][0]
        await runtime.sleep(0)  # Lets deliveries in between.
