"""A wheel and pipx each give an `archon` that does the main job far from the checkout."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support import site as site_module
from tests.support.manual import PROJECT
from tests.support.programs import need
from tests.support.triggers import Sender, define_hook

pytestmark = pytest.mark.timeout(600)
PINNED = {"UV_CONSTRAINT": str(PROJECT / "packaging/constraints.txt")}


def run(*argv, **variables):
    path = f"{Path(sys.executable).parent}:{os.environ['PATH']}"
    subprocess.run(argv, env=os.environ | PINNED | {"PATH": path} | variables, check=True)


def from_wheel(folder):
    run("uv", "build", "--quiet", "--out-dir", folder, PROJECT)  # By way of the sdist.
    run("uv", "venv", "--quiet", "--python", sys.executable, folder / "venv")
    run("uv", "pip", "install", "--quiet", "--python", folder / "venv", *folder.glob("*.whl"))
    return folder / "venv/bin/archon"


def from_git_with_pipx(folder):
    """A repository of the files as they are now, whether or not they are committed."""
    for name in ("archond", "actors", "supervisors", "cli"):
        shutil.copytree(PROJECT / name, folder / "source" / name)
    for name in ("pyproject.toml", "README.md", ".gitignore"):
        shutil.copy(PROJECT / name, folder / "source")
    git = [need("git"), "-C", folder / "source", "-c", "user.name=a", "-c", "user.email=a@b"]
    for arguments in (["init", "-q"], ["add", "."], ["commit", "-qm", "All", "--no-gpg-sign"]):
        run(*git, *arguments)
    places = {f"PIPX_{name}": str(folder / name) for name in ("HOME", "BIN_DIR", "MAN_DIR")}
    run("pipx", "install", "--quiet", "--backend", "uv", f"git+file://{folder}/source", **places)
    shutil.rmtree(folder / "source")
    return folder / "BIN_DIR/archon"


@pytest.mark.parametrize("install", [from_wheel, from_git_with_pipx])
def test_a_signed_delivery_becomes_a_detached_run(site, install, monkeypatch):
    monkeypatch.setattr(site_module, "ARCHON", str(install(site.folder / "installed")))
    site.env["PATH"] = "/usr/bin:/bin"
    site.write("cli/__init__.py", "raise SystemExit('A project must not shadow our package')")
    define_hook(site, "push", "--binding-setting", "detach=true", run="echo done")
    daemon = site.serve(host=None)
    finished = site.wait_for(Sender(daemon).post("push", {}).json()["job"], "completed")
    assert finished["nodes"][0]["outputPreview"] == "done"
    assert "archon open" in daemon.http.get(f"{daemon.address('console')}/sign-in").text
    assert daemon.stop() == 0
