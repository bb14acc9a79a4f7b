"""The files that the daemon's event loop may read itself: small, plain ones in the home.

The home is on a local disk, as the journal must be, and a `stat` there takes a fiftieth of the time
of reaching a thread. A link may lead anywhere, so none is followed.
"""

import os
import stat
from _thread import get_ident
from pathlib import Path

MAX_BYTES = 32 * 1024
"""Even as YAML, this much is parsed in a fraction of a second."""

_loop_thread: int | None = None
_home = ""


def guard_this_thread(home: Path) -> None:
    """From now on it runs a daemon's event loop. A command has nobody to hold up."""
    global _loop_thread, _home
    _loop_thread, _home = get_ident(), f"{home}/"


def on_the_loop() -> bool:
    return get_ident() == _loop_thread


class NotAtHand(Exception):
    pass


def status_at_hand(path: Path) -> os.stat_result | None:
    """As `stat`, with None for a file that is missing. It raises NotAtHand, and never waits."""
    name = str(path)
    if not name.startswith(_home) or "/../" in name:
        raise NotAtHand
    try:
        end = len(_home)
        while (end := name.find("/", end + 1)) > 0:
            if not stat.S_ISDIR(os.lstat(name[:end]).st_mode):
                raise NotAtHand
        status = os.lstat(name)
    except OSError:
        return None
    if not stat.S_ISREG(status.st_mode) or status.st_size > MAX_BYTES:
        raise NotAtHand
    return status


def is_at_hand(path: Path) -> bool:
    if not on_the_loop():
        return False
    try:
        status_at_hand(path)
    except NotAtHand:
        return False
    return True
