"""The files that a run leaves in its home: measuring them, and removing them. Blocking."""

import os
from collections.abc import Iterable, Iterator
from functools import cache
from itertools import islice
from pathlib import Path

from archond.config.home import Home
from archond.keeper.log_file import staged_path
from archond.model.run import Run
from archond.system.folders import remove_tree, walk


def measure(home: Home, runs: Iterable[Run]) -> int:
    return sum(status.st_size for path in _paths(home, runs) for _, status in walk(path))


def disk_use(home: Home, runs: Iterable[Run], most_files: int) -> int:
    """In whole blocks, as `du` counts. It stops after `most_files` in any one folder."""
    return sum(
        status.st_blocks * 512
        for path in _paths(home, runs)
        for _, status in islice(walk(path), most_files)
    )


def remove(home: Home, runs: Iterable[Run]) -> int:
    """Give the size of what went. A link goes, and never what it leads to."""
    return remove_paths(_paths(home, runs))


def containers(home: Home) -> dict[str, Path]:
    """Those that are on the disk, by their run's id."""
    return {path.name: path for path in home.workspaces.glob("*/*/containers/*")}


def remove_paths(paths: Iterable[Path]) -> int:
    from archond.log import log  # `archon status` only measures.

    size = 0
    for path in paths:
        try:
            size += remove_tree(path)
        except (OSError, RecursionError) as error:
            log.warning("file_not_removed", path=path, error=str(error))
    return size


def _paths(home: Home, runs: Iterable[Run]) -> Iterator[Path]:
    """Those that exist. Most runs have only a log, and a `Path` costs more than a look."""

    @cache
    def is_in_home(output_root: str) -> bool:
        return Path(output_root).resolve().is_relative_to(home.workspaces.resolve())

    for run in runs:
        paths: list[str | Path] = [home.detached_log(run.id)]
        # Whatever the journal says, nothing outside the home is removed.
        if is_in_home(run.plan.output_root):
            log = Path(run.transcript_path)
            paths += log, staged_path(log), run.files_path, run.artifacts_path, run.agents_path
            if run.plan.container and not run.parent_id:
                paths.append(run.plan.container_path)
        for each in paths:
            if os.access(each, os.F_OK, follow_symlinks=False):  # `lexists` raises within.
                yield each if isinstance(each, Path) else Path(each)
