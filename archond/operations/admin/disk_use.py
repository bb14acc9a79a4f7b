"""How much room a home's history takes, at a cost that does not grow with it.

The files of a few runs are measured, and stand for the rest.
"""

import os

from archond import clock
from archond.clock import DAY_SECONDS
from archond.journal import listing
from archond.journal.transaction import Transaction
from archond.model.base import View
from archond.model.run import Run
from archond.operations.base import Context, Nothing, operation

_SAMPLE = 40
_MOST_FILES = 500
_RECENT_SECONDS = 7 * DAY_SECONDS
_TOO_SOON_SECONDS = 3600


class DiskUse(View, frozen=True):
    journal_bytes: int
    file_bytes: int
    """An estimate, of runs' logs and artifacts. Worktrees and `$STATE_DIR` are not in it."""
    free_bytes: int
    bytes_per_day: int | None
    """What the last week's runs added, before pruning. None during a home's first hour."""

    def __str__(self) -> str:
        return (
            f"the journal has {in_units(self.journal_bytes)}, logs and artifacts about"
            f" {in_units(self.file_bytes)}, and {in_units(self.free_bytes)} is free"
        )


@operation("daemon.disk_use", "read")
async def disk_use(context: Context, request: Nothing) -> DiskUse:
    """How much room the journal and the runs' files take, and how fast that grows."""
    from archond.workflow.engine import run_files

    def look(tx: Transaction) -> tuple[int, int, list[Run], float | None]:
        sample = listing.sample(tx, listing.seqs(tx), _SAMPLE)
        return tx.database.size(), sum(listing.counts(tx).values()), sample, _runs_per_day(tx)

    runtime, home = context.runtime, context.runtime.home
    journal, runs, sample, per_day = await runtime.read(look)
    ours = [run for run in sample if run.home == home.id]
    sampled, disk = await runtime.offload(
        lambda: (run_files.disk_use(home, ours, _MOST_FILES), os.statvfs(home.path))
    )
    files = sampled * runs // max(len(sample), 1)
    growth = None if per_day is None else round(per_day * (journal + files) / max(runs, 1))
    return DiskUse(journal, files, disk.f_bavail * disk.f_frsize, growth)


def _runs_per_day(tx: Transaction) -> float | None:
    """Pruned runs count too, since they leave gaps in the numbers."""
    since = clock.after(tx.now, -_RECENT_SECONDS)
    numbers = listing.seqs(tx)
    recent = range(listing.first_since(tx, since, numbers), numbers.stop)
    if not (oldest := listing.sample(tx, recent, 1)):
        return 0
    is_younger = recent.start == numbers.start
    seconds = clock.seconds(tx.now) - clock.seconds(oldest[0].started_at if is_younger else since)
    return len(recent) * DAY_SECONDS / seconds if seconds >= _TOO_SOON_SECONDS else None


def in_units(size: float) -> str:
    for unit, length in (("TB", 1e12), ("GB", 1e9), ("MB", 1e6)):
        if size >= length:
            return f"{size / length:.1f} {unit}"
    return f"{size / 1000:.0f} KB"
