"""Stopping the sandbox once a guard lapses, and putting back, whether or not a daemon runs."""

import _signal  # type: ignore[import-not-found]  # `signal` would import `enum`.
import _thread
import os
import sys
import time

from archond.workflow.sandbox import presence

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable

LOOK_SECONDS = 0.2
_ENDING_SECONDS = 10


class GuardWatch:
    def __init__(self, folder: str, import_path: list[str], first_process: int) -> None:
        """`folder` is the turn's own. All in the sandbox end with its `first_process`."""
        self._folder, self._import_path, self._first = folder, import_path, first_process
        self._put_back: Callable[[], object] | None = None
        self._busy = _thread.allocate_lock()

    def keep(self) -> None:
        """A turn that ends before the first look does not pay for these imports."""
        time.sleep(LOOK_SECONDS)
        try:
            self._allow_imports()
            from pathlib import Path

            from archond.workflow.sandbox import lapses, putting_back

            folder = Path(self._folder)
            self._put_back = lambda: putting_back.put_back(folder)
            lookout = lapses.Lookout(folder)
            while True:
                with self._busy:
                    if lapse := lookout.lapse():
                        self._kill()
                        lapses.record_stop(folder, lapse)
                        return
                time.sleep(LOOK_SECONDS)
        except Exception as error:  # No agent goes on unwatched.
            with self._busy:
                self._kill()
                print(f"Can't watch the sandbox's guards: {error!r}", file=sys.stderr, flush=True)

    def finish(self) -> None:
        """Once bubblewrap has ended. Whatever is not done here, clearing up after the turn does."""
        self._busy.acquire()
        is_unattended = presence.was_left_unattended(self._folder)
        if (self._put_back or is_unattended) and self._wait_until_empty():
            try:
                if self._put_back:
                    self._put_back()
                if is_unattended:
                    self._list_what_is_left()
            except OSError:
                return

    def _list_what_is_left(self) -> None:
        self._allow_imports()
        from pathlib import Path

        from archond.workflow.sandbox import aftermath

        aftermath.list_what_is_left(Path(self._folder))

    def _allow_imports(self) -> None:
        sys.path += [each for each in self._import_path if each not in sys.path]

    def _kill(self) -> None:
        try:
            os.kill(self._first, _signal.SIGKILL)
        except ProcessLookupError:
            return

    def _wait_until_empty(self) -> bool:
        """What a program left in the background outlasts bubblewrap by a moment."""
        deadline = time.monotonic() + _ENDING_SECONDS
        while _is_running(self._first):
            if time.monotonic() > deadline:
                return False
            time.sleep(0.001)
        return True


def _is_running(pid: int) -> bool:
    try:
        with open(f"/proc/{pid}/stat", "rb") as file:  # noqa: PTH123
            return file.read().rpartition(b")")[2].split()[0] != b"Z"
    except (FileNotFoundError, ProcessLookupError):
        return False
