"""What the binary runs once the launcher has unpacked it: tidy up after both, then `archon`."""

import fcntl
import os
import sys
import time
from contextlib import suppress
from pathlib import Path

KEEP_UNUSED_BUILDS_SECONDS = 14 * 86_400


def restore_environment() -> None:
    """Steps get the variables that we were started with. Our own loader has read its by now."""
    for name in [name for name in os.environ if name.startswith("_PYI_")]:
        del os.environ[name]
    if sys.platform == "linux":
        del os.environ["LD_LIBRARY_PATH"]
        if (original := os.environ.pop("LD_LIBRARY_PATH_ORIG", None)) is not None:
            os.environ["LD_LIBRARY_PATH"] = original


def lock(build: Path, how: int) -> None:
    """For the rest of this process's life."""
    fcntl.flock(os.open(build, os.O_RDONLY), how)


def remove_old_builds(current: Path) -> None:
    import shutil

    for build in current.parent.iterdir():
        with suppress(OSError):  # A daemon or a detached run of that build holds its lock.
            if build.stat().st_mtime < time.time() - KEEP_UNUSED_BUILDS_SECONDS:
                lock(build, fcntl.LOCK_EX | fcntl.LOCK_NB)
                (build / "complete").unlink(missing_ok=True)
                shutil.rmtree(build)


if __name__ == "__main__":
    this_build = Path(sys.executable).parent
    lock(this_build, fcntl.LOCK_SH)
    if os.environ.pop("_ARCHON_JUST_UNPACKED", None):
        remove_old_builds(this_build)
    sys.frozen = True
    sys.binary = os.environ.pop("_ARCHON_BINARY", None)  # For archond.program.
    restore_environment()

    if sys.argv[1:2] == ["--keeper"]:
        from archond.keeper.server import main as keep

        keep(sys.argv[2:])
    elif sys.argv[1:2] == ["--warden"]:
        from archond.workflow.sandbox.warden.process import main as ward

        ward(sys.argv[2:])
    elif sys.argv[1:] == ["--feed-parser"]:
        from archond.sources.feed_parser import main as parse_feed

        parse_feed()
    else:
        from cli.main import main

        main()
