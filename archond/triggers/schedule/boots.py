"""`@reboot`. The boot that it has last dealt with is stored in the same commit as its receipt."""

from msgspec.structs import replace

from archond.clock import Timestamp
from archond.config.home import Home
from archond.journal.triggers import Progress
from archond.model.signal import Signal
from archond.triggers.bound import BoundTrigger


def is_new_boot(home: Home, progress: Progress, boot: str) -> bool:
    """Enabling fires nothing. With no boot on record, the file's age tells when that was."""
    if progress.seen is not None:
        return progress.seen != boot
    import psutil

    return home.triggers.stat().st_mtime < psutil.boot_time()


def boot_signal(bound: BoundTrigger, now: Timestamp) -> Signal:
    signal = bound.signal({"time": now, "missed": 0}, now)
    return replace(signal, reason="the machine has started", by_event=False)
