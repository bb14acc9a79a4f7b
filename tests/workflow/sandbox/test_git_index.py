"""Two indexes differ just as git says, whether or not it is asked."""

import os
import random
from functools import partial

import pytest

from archond.workflow.sandbox.git import history, index, index_file
from archond.workflow.sandbox.git.folders import GitFolders
from tests.support.repository import git, write


@pytest.mark.parametrize("version", [2, 4])
@pytest.mark.parametrize("seed", range(6))
def test_the_changes_are_those_that_git_finds(repo, seed, version):
    chance, real = random.Random(seed), GitFolders.of(repo.project)
    names = (chance.choice(["", "a/", "ü\n/"]) + str(n) * chance.randint(1, 9) for n in range(350))
    files = [write(repo.project / name, "x") for name in dict.fromkeys(names)]
    git(repo.project, "add", ".")
    git(repo.project, "commit", "-qm", "Fill")
    git(repo.project, "update-index", f"--index-version={version}")
    before = index.of(real)
    for file in chance.sample(files, 40):
        os.utime(file, (1, 1))
    for file in chance.sample(files, 3**seed):
        beside = file.with_suffix(".new").touch
        chance.choice(
            [file.unlink, beside, partial(write, file, "y"), partial(file.chmod, 0o755)]
        )()
    write(repo.project / "😀 last", "x")
    git(repo.project, "add", "-A")
    after, tree = index.of(real), git(repo.project, "write-tree")
    assert index.changes(real, before, after) == history.changes(real, "HEAD", tree)
    assert index.changes(real, after, before) == history.changes(real, tree, "HEAD")
    if version == 2:
        assert any(index_file.differing(before, after))


def test_what_git_might_read_in_another_way_is_left_to_it(repo):
    real = GitFolders.of(repo.project)
    before = index.of(real)
    forged = [
        *(before[:cut] for cut in (5, 10, 12, 70)),
        before.replace(b"\6README", b"\3README"),
        before.replace(b"README", b"RE\0DME"),
        before.replace(b"\0\6README", b"\x10\6README"),
        before.replace(b"TREE", b"IEOT"),
        before[:11] + b"\0" + before[12:],
    ]
    git(repo.project, "update-index", "--split-index")
    for after in (*forged, index.of(real)):
        with pytest.raises(index_file.UnusualIndex):
            index_file.differing(before, after)
