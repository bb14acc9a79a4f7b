"""The main job on conda-forge's builds of Python. `make test-pythons` runs this."""

import subprocess

import psutil
import pytest

from tests.support import site as site_module
from tests.support.console import GATE
from tests.support.counting import COUNT, assert_ran_once_with_whole_log
from tests.support.manual import PROJECT
from tests.support.site import until
from tests.support.triggers import Sender, define, define_hook, ran

pytestmark = pytest.mark.timeout(900)
SLEEP = "echo $$ > new; mv new pid; exec sleep 600"


@pytest.fixture(scope="module", params=["python=3.11", "python"], ids=["oldest", "newest"])
def installed(request, tmp_path_factory):
    prefix = tmp_path_factory.mktemp("conda") / "env"
    create = ["micromamba", "create", "--quiet", "--yes", "--channel", "conda-forge"]
    subprocess.run([*create, "--prefix", prefix, request.param, "pip"], check=True)
    pinned = ["--constraint", PROJECT / "packaging/constraints.txt"]
    subprocess.run([prefix / "bin/pip", "install", "--quiet", *pinned, PROJECT], check=True)
    subprocess.run([prefix / "bin/python", "--version"], check=True)
    return prefix


@pytest.fixture
def site(site, installed, monkeypatch):
    monkeypatch.setattr(site_module, "ARCHON", str(installed / "bin/archon"))
    site.env["PATH"] = "/usr/bin:/bin"
    yield site
    for log in [*site.folder.glob("daemon-*.log"), *site.home.glob("logs/keeper.log")]:
        assert not [word for word in ("Traceback", "Warning:") if word in log.read_text()], log


def is_sleeping(site):
    return psutil.pid_exists(int((site.project / "pid").read_text()))


def test_every_module_imports(installed):
    script = """
import importlib, pkgutil
for package in map(importlib.import_module, ("archond", "actors", "supervisors", "cli")):
    for found in pkgutil.walk_packages(package.__path__, f"{package.__name__}."):
        if not found.name.endswith("__main__"):
            importlib.import_module(found.name)
"""
    subprocess.run([installed / "bin/python", "-I", "-c", script], check=True)


def test_a_webhook(site):
    define_hook(site, "push", "--map", "n=/ref")
    sender = Sender(site.serve(host=None))
    site.wait_for(sender.post("push", {"ref": "main"}).json()["job"], "completed")
    assert ran(site) == ["main"]


def test_a_schedule(site):
    site.archon("init")
    define(site, "tick", "--every", "1s")
    daemon = site.serve(host=None)
    site.wait_for_runs(2)
    assert ran(site)[:2] == ["ran", "ran"]
    assert daemon.stop() == 0


def test_a_time_out(site):
    site.workflow("slow", f"nodes: [{{id: a, bash: '{SLEEP}', timeout: 3000}}]")
    site.serve()
    run = site.wait_for(site.fire("slow")["runId"], "failed")
    assert "timed out" in run["metadata"]["error"]
    assert not is_sleeping(site)


def test_a_cancel(site):
    site.workflow("slow", f"nodes: [{{id: a, bash: '{SLEEP}'}}]")
    site.serve()
    run_id = site.fire("slow")["runId"]
    until((site.project / "pid").exists)
    assert is_sleeping(site)
    site.archon("workflow", "cancel", run_id)
    site.wait_for(run_id, "cancelled")
    assert not is_sleeping(site)


def test_a_gate(site):
    site.workflow("ship", GATE)
    site.serve()
    run_id = site.fire("ship")["runId"]
    site.wait_for(run_id, "paused")
    site.archon("workflow", "approve", run_id)
    assert site.wait_for(run_id, "completed")["nodes"][-1]["outputPreview"] == "shipped"


def test_a_daemon_killed_and_then_restarted_in_the_middle_of_a_step(site):
    define_hook(site, "count", run=COUNT)
    daemon = site.serve(host=None)
    run_id = Sender(daemon).post("count", {}).json()["job"]
    until((site.project / f"{run_id}.starts").exists)
    daemon.kill()
    site.serve(host=None)
    site.archon("restart")
    site.write(f"{run_id}.go", "")
    site.wait_for(run_id, "completed")
    log = site.archon("workflow", "logs", run_id).stdout
    assert_ran_once_with_whole_log(lambda name: (site.project / name).read_text(), run_id, log)
