"""Whether a file of the checkout is a certain version. Blocking.

Git would tell, but by running whichever filters the agent's `.gitattributes` name. So only the
usual conversion, of line ends, is allowed for.
"""

import os
import stat
from contextlib import suppress

from archond.workflow.sandbox.git.folders import GitFolders
from archond.workflow.sandbox.git.index import GITLINK, Version
from archond.workflow.sandbox.git.objects import object_id
from archond.workflow.workspace import git

_LINK, _PROGRAM = "120000", "100755"
_MOST_BYTES = 2**26


def is_on_disk(real: GitFolders, path: str, version: Version | None) -> bool:
    """None is the version of a file that is deleted."""
    file = real.top / path
    if version is None:
        return not os.path.lexists(file)
    with suppress(OSError):
        status = file.lstat()
        if version.mode == GITLINK:
            return (file / ".git").exists() and git.ask(file, "rev-parse", "HEAD") == version.object
        if version.mode == _LINK:
            return _is_content(os.fsencode(os.readlink(file)), version)  # noqa: PTH115 (as written)
        if stat.S_ISREG(status.st_mode) and status.st_size <= _MOST_BYTES:
            content = file.read_bytes()
            forms = (content, content.replace(b"\r\n", b"\n"))
            has_mode = (version.mode == _PROGRAM) == bool(status.st_mode & stat.S_IXUSR)
            return any(_is_content(each, version) for each in forms) and (
                has_mode or git.ask(real.own, "config", "--type=bool", "core.fileMode") == "false"
            )
    return False


def _is_content(content: bytes, version: Version) -> bool:
    return object_id("blob", content, like=version.object) == version.object
