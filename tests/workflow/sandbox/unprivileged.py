"""Run as a program: one confined turn of a shell in a new repo, as a user without privileges."""

import encodings.idna
import encodings.utf_8_sig  # noqa: F401
import json
import os
import shutil
import socket
import sys
import tempfile
from pathlib import Path

# All is imported first, since that user may be unable to read this Python.
import dotenv.parser  # noqa: F401
import msgspec.inspect
import psutil  # noqa: F401
import trio

import archond
from archond.model.binding import Worktree
from archond.system import program
from tests.support.confined import Greeter
from tests.support.repository import Repository, git, write

NOBODY = 65534


async def main(root, script):
    os.environ["HOME"] = str(root)
    repo = Repository(root)
    # Shown on purpose, so that it is the home's own rule that hides it, and not that of /tmp.
    repo.configure(providers={"shell": {"command": ["bash"]}}, agents={"readable": [str(root)]})
    write(repo.home.journal, "journal")
    with socket.socket(socket.AF_UNIX) as control, Greeter() as remote:
        control.bind(str(repo.home.control_socket))
        control.listen()
        run = await repo.start(Worktree())
        git(repo.project, "remote", "add", "origin", remote.url)
        reply = await repo.turn(run, script, provider="shell")
    subject = git(repo.project, "log", "-1", "--format=%s", run.plan.worktree.branch)
    said = [line for line in reply.text.splitlines() if not line.startswith("!")]
    print(json.dumps({"uid": os.geteuid(), "said": said, "commit": subject}))


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as root:
        if os.geteuid() == 0:
            # The system's Python runs the warden, from copies of what that imports.
            for package in (archond, msgspec):
                shutil.copytree(package.__path__[0], f"{root}/code/{package.__name__}")
            of_the_system = f"/usr/bin/python3.{sys.version_info.minor}"
            sys.executable = shutil.which(of_the_system) or sys.executable
            program.__file__ = f"{root}/code/archond/system/program.py"
            for path in (root, *Path(root).rglob("*")):
                os.chown(path, NOBODY, NOBODY)
            os.setgroups([])
            os.setgid(NOBODY)
            os.setuid(NOBODY)
        trio.run(main, Path(root), sys.argv[1])
