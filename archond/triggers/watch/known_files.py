"""A watch's files as last reported. They are in the journal, so a change survives any downtime."""

from collections.abc import Sequence
from functools import partial
from itertools import islice

from archond.journal import triggers
from archond.journal.transaction import Transaction
from archond.model.signal import Signal
from archond.model.values import digest
from archond.triggers.bound import BoundTrigger
from archond.triggers.runtime import TriggerRuntime
from archond.triggers.watch.memory import WatchMemory, as_stored, from_stored
from archond.triggers.watch.settings import WatchSettings
from archond.triggers.watch.survey import Survey
from archond.triggers.watch.tree import FileChange, Tree, Version

LONGEST_KEY = 2000
"""PostgreSQL can't index much more. A longer path is stored after its version, under its digest."""


def memory_of(watch: WatchSettings, survey: Survey) -> WatchMemory:
    return WatchMemory.of(watch.path, survey.mounts.known, list(survey.mounts.away.values()))


async def save_baseline(
    runtime: TriggerRuntime, bound: BoundTrigger, watch: WatchSettings, survey: Survey
) -> None:
    """Store the files of a watch's first listing, which fire nothing."""

    def finish(tx: Transaction) -> None:
        triggers.remember(tx, bound.source, memory_of(watch, survey))
        triggers.see(tx, bound.source, "files")

    await save_changes(runtime, bound, survey.tree.take_changes(), [])
    await runtime.commit(finish)


async def save_changes(
    runtime: TriggerRuntime,
    bound: BoundTrigger,
    changes: dict[str, FileChange],
    signals: Sequence[Signal],
) -> None:
    """The receipts go with the first page, so a crash can repeat a change but never lose one."""

    def write(page: list[tuple[str, FileChange]], made: Sequence[Signal], tx: Transaction) -> None:
        for signal in made:
            bound.record(tx, signal)
        for path, change in page:
            triggers.keep_files(tx, bound.source, _as_rows(path, change.after))

    left = iter(changes.items())
    while page := list(islice(left, triggers.FILES_AT_ONCE)):
        await runtime.commit(partial(write, page, signals))
        signals = []


async def load(runtime: TriggerRuntime, bound: BoundTrigger, tree: Tree) -> None:
    """Start a tree from the stored files, so that what has changed since then fires."""
    after = ""
    while page := await runtime.read(
        partial(triggers.files_after, source=bound.source, path=after)
    ):
        tree.remember(dict(_from_row(*row) for row in page))
        after = page[-1][0]
        await runtime.sleep(0)  # Lets deliveries in between.


def _as_rows(path: str, version: Version | None) -> dict[str, str | None]:
    key = as_stored(path)
    if len(key) <= LONGEST_KEY:
        return {key: version}
    # A journal of 0.1.0 may have it under its whole path.
    return {key: None, f"/{digest(key)}": version and f"{version} {key}"}


def _from_row(key: str, value: str) -> tuple[str, Version]:
    version, _, long_key = value.partition(" ")
    return from_stored(long_key or key), version
