"""Whether a file is a certain version. Blocking.

Git would tell, but by running whichever filters the agent's `.gitattributes` name. So only the
usual conversion, of line ends, is allowed for.
"""

import os
import stat
from pathlib import Path

from archond.workflow.sandbox.git.folders import GitFolders
from archond.workflow.sandbox.git.index import GITLINK, Version
from archond.workflow.sandbox.git.objects import object_id
from archond.workflow.sandbox.snapshot import CopiedFile, TurnSnapshot
from archond.workflow.workspace import git

_PLAIN, _PROGRAM, _LINK = "100644", "100755", "120000"
_MOST_BYTES = 2**26


def is_on_disk(real: GitFolders, path: str, version: Version | None) -> bool:
    """None is the version of a file that is deleted."""
    file = real.top / path
    if version and version.mode == GITLINK:
        is_checked_out = os.path.lexists(file / ".git")
        return is_checked_out and git.ask(file, "rev-parse", "HEAD") == version.object
    return is_version(real, read(file), version)


def was_on_disk(real: GitFolders, path: str, version: Version | None, then: TurnSnapshot) -> bool:
    """For certain."""
    file = real.top / path
    return then.knows(file) and is_version(real, then.entries.get(file), version)


def is_version(real: GitFolders, file: CopiedFile | None, version: Version | None) -> bool:
    if file is None or version is None:
        return file is None and version is None
    if (content := file.content) is None:
        return False
    if stat.S_ISLNK(file.mode):
        return version.mode == _LINK and _is_content(content, version)
    if file.is_folder or version.mode not in (_PLAIN, _PROGRAM):
        return False
    has_mode = (version.mode == _PROGRAM) == bool(file.mode & stat.S_IXUSR)
    return any(
        _is_content(each, version) for each in (content, content.replace(b"\r\n", b"\n"))
    ) and (has_mode or git.ask(real.own, "config", "--type=bool", "core.fileMode") == "false")


def read(file: Path) -> CopiedFile | None:
    return CopiedFile.at(file, _MOST_BYTES)


def write(real: GitFolders, version: Version, file: Path) -> bool:
    """Where nothing is, and no agent can write yet. Only a plain file: say whether it is one."""
    if is_plain := version.mode in (_PLAIN, _PROGRAM):
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_bytes(os.fsencode(real.git("cat-file", "blob", version.object)))
        file.chmod(int(version.mode, 8) & 0o777)
    return is_plain


def _is_content(content: bytes, version: Version) -> bool:
    return object_id("blob", content, like=version.object) == version.object
