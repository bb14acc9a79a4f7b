"""The one-file build. ARCHON_TEST_COMMAND names one to use; otherwise it is built here."""

import fcntl
import json
import os
import shutil
import subprocess
import sys
from importlib import import_module
from pathlib import Path

import psutil
import pytest
from playwright.sync_api import expect

from archond import __version__
from archond.operations.base import Operation
from archond.sources.schemes import SCHEMES
from archond.sources.verifier import sign
from tests.support import site as site_module
from tests.support.binary import NEXT_VERSION
from tests.support.browser import chromium, press
from tests.support.confined import Greeter
from tests.support.console import GATE
from tests.support.counting import COUNT, assert_ran_once_with_whole_log
from tests.support.mail import mail_server
from tests.support.manual import PROJECT
from tests.support.notices import configure
from tests.support.programs import need
from tests.support.site import SECRET, until
from tests.support.slack import CHANNEL, Slack
from tests.support.stopping import posting
from tests.support.triggers import define, define_hook

pytestmark = pytest.mark.timeout(900)
VERSION = f"archond {__version__}\n"


@pytest.fixture
def site(site, binary, monkeypatch):
    monkeypatch.setattr(site_module, "ARCHON", str(binary))
    site.env |= {"PATH": "/usr/bin:/bin", "XDG_DATA_HOME": str(binary.parent / "data")}
    return site


def test_from_nothing_to_a_run_approved_in_the_console(site):
    # HOME is what makes the home fresh. The files say all else, so any free ports will do.
    site.env, site.home = {"HOME": str(site.folder)}, site.folder / ".archon"
    site.archon("init", "--webhook", "--webhook-port", "0")
    site.write(site.home / "config.yaml", "console: {port: 0}")
    site.write(site.home / ".env", f"KEY={SECRET}")
    site.workflow("ship", GATE)
    options = "--workflow ship --auth github --credential-env KEY --enable"
    site.archon("trigger", "set", "push", *options.split())
    daemon = site.serve(host=None)

    headers = sign(SCHEMES["github"], SECRET, b"{}", "first", 0)
    url = f"{daemon.address('webhooks')}/hooks/push"
    run = daemon.http.post(url, content=b"{}", headers=headers).json()["job"]
    site.wait_for(run, "paused")
    daemon.address("console")
    with chromium() as browser:
        page = browser.new_page()
        page.goto(site.json("open")["url"])
        expect(page.locator("#connection")).to_have_text("Live", timeout=60_000)
        press(page, "Approve")
        finished = site.wait_for(run, "completed")
    assert finished["nodes"][-1]["outputPreview"] == "shipped"

    if sys.platform == "linux":
        loaded = [each.path for each in psutil.Process(daemon.process.pid).memory_maps()]
        (python,) = [path for path in loaded if "libpython" in path]
        assert python.startswith(f"{site.folder}/.local/share/archond/builds/")
        assert not [path for path in loaded if "site-packages" in path or str(PROJECT) in path]
    assert daemon.stop() == 0


def test_it_holds_every_module_and_finds_every_operation(site):
    """A source in a `.py` file runs inside it, and may use the standard library too."""
    modules = [
        ".".join(path.relative_to(PROJECT).with_suffix("").parts)
        for package in ("archond", "actors", "supervisors", "cli")
        for path in (PROJECT / package).rglob("[!_]*.py")
    ]
    use_cases = [import_module(name) for name in modules if name.startswith("archond.operations.")]
    members = [each for module in use_cases for each in vars(module).values()]
    operations = {each.name: each.module for each in members if isinstance(each, Operation)}
    assert "run.cancel" in operations
    source = site.write(
        "probe.py",
        f"""
        import importlib, zoneinfo
        from archond.operations.base import operation_named
        for name, module in {operations}.items():
            operation_named(name, module)
        for name in {[*modules, "anyio._backends._trio", "smtplib", "xml.etree.ElementTree"]}:
            importlib.import_module(name)
        zoneinfo.reset_tzpath([])
        zoneinfo.ZoneInfo("Asia/Tokyo")
        raise ValueError("all imported")
        """,
    )
    entry = {"sourceInstanceId": "probe", "module": str(source), "config": {}}
    sources = site.write("sources.json", json.dumps({"version": 1, "sources": [entry]}))
    assert "all imported" in site.fails("serve", env={"ARCHON_WEBHOOK_SOURCES": str(sources)})


@pytest.mark.parametrize("ours", [{}, {"LD_LIBRARY_PATH": "/opt/lib", "VIRTUAL_ENV": "/opt/venv"}])
def test_steps_get_the_users_variables_and_none_of_the_packagers(site, ours):
    site.workflow("show", "nodes: [{id: a, bash: 'env > seen'}]")

    def check():
        seen = dict(line.split("=", 1) for line in (site.project / "seen").read_text().splitlines())
        assert (site.env | ours).items() <= seen.items()
        added = seen.keys() - site.env.keys() - ours.keys()
        assert not [name for name in added if name.startswith(("_PYI", "_ARCHON", "LD_", "PYTHON"))]

    site.env |= ours
    site.archon("workflow", "run", "show")
    check()
    site.wait_for(site.fire("show")["runId"], "completed")
    check()


def test_detached_runs_outlive_their_starters_and_the_binary_itself(any_site, binary, monkeypatch):
    site = any_site
    copy = Path(shutil.copy(binary, site.folder / "archon"))
    wait = "touch began-$WORKFLOW_ID; until [ -e go ]; do sleep 0.05; done"
    site.workflow("wait", f"mutates_checkout: false\nnodes: [{{id: a, bash: '{wait}'}}]")
    site.source(site.binding("wait", detach=True, resource="other"))
    with monkeypatch.context() as patched:
        patched.setattr(site_module, "ARCHON", str(copy))
        assert str(copy) in site.json("service", "install", "--dry-run")["text"]
        site.fire("wait")
        daemon = site.serve()
    copy.unlink()
    assert daemon.deliver().status_code == 200
    until(lambda: len(list(site.project.glob("began-*"))) == 2)
    assert daemon.stop() == 0
    site.write("go", "")
    site.wait_for_runs(2)


def test_a_step_finishes_under_the_next_build_and_no_delivery_is_refused(
    site, binary, next_binary, monkeypatch
):
    installed = site.folder / "archon"
    installed.symlink_to(binary)  # What it leads to stays, as when a package manager upgrades.
    monkeypatch.setattr(site_module, "ARCHON", str(installed))
    define_hook(site, "note", run="true")
    define(site, "count", "--every", "365d", run=COUNT)
    daemon = site.serve(host=None)
    site.archon("trigger", "fire", "count")
    run_id = until(lambda: [path.stem for path in site.project.glob("*.starts")])[0]
    (old_keeper,) = site.keepers()
    assert old_keeper.exe() == psutil.Process(daemon.process.pid).exe()

    with posting(f"{daemon.address('webhooks')}/hooks/note") as statuses:
        Path(shutil.copy(next_binary, site.folder / "new")).replace(installed)
        site.archon("restart")
        status = site.json("status")
        assert (status["pid"], status["version"]) == (daemon.process.pid, NEXT_VERSION)
        site.wait_for_runs(len(site.wait_for_runs(0)) + 2)  # They don't wait for the old keeper.
        site.write(f"{run_id}.go", "")
        site.wait_for(run_id, "completed")

    assert statuses.keys() == {202}
    assert site.sql("SELECT count(*) FROM receipts") == [(statuses[202] + 1,)]
    log = site.archon("workflow", "logs", run_id).stdout
    assert_ran_once_with_whole_log(lambda name: (site.project / name).read_text(), run_id, log)
    until(lambda: old_keeper not in site.keepers(), what="the old keeper to exit")
    assert site.sql("SELECT error FROM runs WHERE status = 'failed'") == []


def test_a_shipped_plugin_delivers(site):
    with Slack() as slack:
        configure(site, f"slack:{CHANNEL}", variables=slack.environment)
        site.archon("notice", "test", "slack")
        assert slack.wait_for("chat.postMessage").data["channel"] == CHANNEL


def test_apprise_feedparser_and_the_sandboxs_warden_work_in_their_own_processes(site):
    define(site, "blog", "--command", "cat feed.xml", "--format", "feed", "--every", "1h")
    entry = "<item><guid>café</guid><pubDate>Mon, 04 Jan 2027 09:00 GMT</pubDate></item>"
    feed = site.write("feed.xml", f'<rss version="2.0"><channel>{entry}</channel></rss>')
    assert "café" in str(site.json("trigger", "test", "blog", "--body", feed))
    with mail_server() as mailbox:
        configure(site, "apprise:MAIL", variables={"MAIL": mailbox.url})
        site.archon("notice", "test", "apprise")
        assert "This route works" in mailbox.wait_for("A test from archond").get_content()

    site.env["PATH"] += f":{Path(need('bwrap')).parent}"
    site.workflow("ask", "nodes: [{id: a, prompt: 'curl -sSf $ENDPOINT'}]")
    with Greeter() as endpoint:
        shell = {"command": ["bash"], "hosts": [f"localhost:{endpoint.port}"]}
        settings = {"defaultAssistant": "shell", "providers": {"shell": shell}}
        site.write(site.home / "config.yaml", json.dumps(settings))
        site.write(".archon/.env", f"ENDPOINT={endpoint.url}")
        site.archon("workflow", "run", "ask")
        assert endpoint.seen("visit")


def test_first_starts_may_race_or_be_cut_short_and_old_builds_go(binary, tmp_path):
    builds, env = tmp_path / "archond/builds", {"XDG_DATA_HOME": str(tmp_path)}
    for name in ("old", "old-but-in-use", "recent"):
        (builds / name / "_internal").mkdir(mode=0o700, parents=True)
    builds.chmod(0o700)
    for name in ("old", "old-but-in-use"):
        os.utime(builds / name, (0, 0))
    in_use = os.open(builds / "old-but-in-use", os.O_RDONLY)
    fcntl.flock(in_use, fcntl.LOCK_SH)

    # A limit on the size of files stops it part of the way, as a full disk would.
    limited = ["sh", "-c", 'trap "" XFSZ; ulimit -f 2000; exec "$0" --version', binary]
    cut_short = subprocess.run(limited, env=env, capture_output=True, text=True)
    assert cut_short.returncode == 1
    assert "XDG_DATA_HOME" in cut_short.stderr

    racers = [
        subprocess.Popen([binary, "--version"], env=env, stdout=subprocess.PIPE, text=True)
        for _ in range(6)
    ]
    assert [racer.communicate()[0] for racer in racers] == [VERSION] * 6
    (ours,) = builds.glob("*/complete")
    assert {path.name for path in builds.iterdir()} == {
        ours.parent.name,
        "old-but-in-use",
        "recent",
    }
    os.close(in_use)

    builds.chmod(0o777)
    assert (
        "others can write"
        in subprocess.run([binary], env=env, capture_output=True, text=True).stderr
    )


def test_a_damaged_binary_says_so_and_marks_nothing_complete(binary, tmp_path):
    content = bytearray(binary.read_bytes())
    content[len(content) // 2] ^= 0xFF
    (damaged := tmp_path / "archon").write_bytes(content)
    damaged.chmod(0o755)
    done = subprocess.run([damaged], env={"HOME": str(tmp_path)}, capture_output=True, text=True)
    assert done.returncode != 0
    assert "damaged" in done.stderr
    assert not list(tmp_path.rglob("complete"))
