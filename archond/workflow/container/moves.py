"""Finding the files that a run moved, which its layer shows as unrelated changes.

It matters twice. A person has to tell a move from a deletion. And a file must not leave its old
place unless it arrives at the new one.
"""

from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

from archond.workflow.container.baseline import Stamp
from archond.workflow.container.changes import Change
from archond.workflow.container.folder import fingerprint

_Paths = dict[str, Stamp]


def find_sources(folder: Path, layer: Path, changes: Sequence[Change]) -> dict[str, str]:
    """By the path of a written file, one that has its content now and is to lose it.

    No source is given twice. Of several files that are alike, those of one name go together.
    """
    leaving = {c.path: c.old for c in changes if c.old and not (c.old.is_folder or c.left_out)}
    arriving = {c.path: c.new for c in changes if c.new and not c.new.is_folder}
    sizes = {each.size for each in leaving.values()} & {each.size for each in arriving.values()}
    olds, sources = _by_content(folder, leaving, sizes), {}
    for content, targets in _by_content(layer, arriving, sizes).items():
        by_name = defaultdict(list)
        for source in olds.get(content, ()):
            by_name[_name(source)].append(source)
        renamed = []
        for target in targets:
            if namesakes := by_name[_name(target)]:
                sources[target] = namesakes.pop()
            elif arriving[target].size:  # One empty file is not another.
                renamed.append(target)
        rest = (source for each in by_name.values() for source in each)
        sources.update(zip(renamed, rest, strict=False))
    return {target: source for target, source in sources.items() if target != source}


def _by_content(root: Path, paths: _Paths, sizes: set[int]) -> dict[bytes | Path, list[str]]:
    """Only files of these sizes are read."""
    found = defaultdict(list)
    for path, stamp in paths.items():
        if stamp.size in sizes and (content := fingerprint(root, path, stamp)):
            found[content].append(path)
    return found


def _name(path: str) -> str:
    return path.rpartition("/")[2]
