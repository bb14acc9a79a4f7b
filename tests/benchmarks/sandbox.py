"""What the sandbox adds to an agent's turn, in a repository of 20,000 files."""

import os
import statistics
import tempfile
import time
from pathlib import Path
from unittest.mock import patch

import trio

from archond.model.binding import Worktree
from tests.benchmarks.measuring import report
from tests.support.repository import Repository, git, write

PROMPTS = {
    "a turn that reads": "cat README",
    "a turn that commits": "date +%N >> README; git commit -qm More README; echo done",
}


async def measure(repo):
    folders = [repo.project]
    for number in range(2000):  # A quarter of them hold four others, and each has ten files.
        folders.append(folders[number // 4] / f"folder{number}")
        for file in range(10):
            write(folders[-1] / f"file{file}.txt", f"{number} {file}")
    git(repo.project, "add", ".")
    git(repo.project, "-c", "gc.auto=0", "commit", "-qm", "Fill")
    git(repo.project, "gc", "-q")
    runs = {"in place": await repo.start(), "in a worktree": await repo.start(Worktree())}
    await trio.sleep(2)  # Until git, and we, trust the files' times.
    for where, run in runs.items():
        git(run.plan.working_path, "status")
        for what, prompt in PROMPTS.items():
            took = {True: [], False: []}
            for confine in (True, False) * 11:
                repo.configure(providers={"sh": {"command": ["sh"]}}, agents={"confine": confine})
                started = time.perf_counter()
                await repo.turn(run, prompt, provider="sh")
                took[confine].append(1000 * (time.perf_counter() - started))
            confined, free = (statistics.median(took[each]) for each in (True, False))
            report(f"added to {what}, {where}", confined - free, "ms", "unconfined", free, "100 ms")


def main():
    with tempfile.TemporaryDirectory() as folder:
        (user := Path(folder, "user")).mkdir()
        with patch.dict(os.environ, {"HOME": str(user), "PATH": "/usr/bin:/bin"}, clear=True):
            trio.run(measure, Repository(Path(folder)))
