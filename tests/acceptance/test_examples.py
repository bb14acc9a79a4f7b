"""Each example is set up by the commands of its own README."""

import gzip
import json
import os
import pty
import re
import shutil
import signal
import subprocess
import sys
import tarfile

import httpx
import pytest

from archond.config.variables import read_env_file
from tests.support.manual import PROJECT, blocks
from tests.support.model_api import ModelApi
from tests.support.ntfy import ntfy_server
from tests.support.programs import need
from tests.support.site import ARCHON, until
from tests.support.triggers import Sender


@pytest.fixture
def follow(site):
    """Copy an example, and run its README's blocks by their number."""
    site.home = site.folder / ".archon"
    del site.env["ARCHON_HOME"]

    def follow(example, *numbers, **variables):
        folder = PROJECT / "examples" / example
        shutil.copytree(folder, site.project, dirs_exist_ok=True)
        found = list(blocks("sh", pages=[folder / "README.md"]))
        script = "".join(found[number].text for number in numbers)
        subprocess.run(
            ["bash", "-ec", script], cwd=site.project, env=site.env | variables, check=True
        )

    return follow


def github(site, secret_name):
    return Sender(site.serve(host=None), secret=read_env_file(site.home / ".env")[secret_name])


def test_nightly_backup(site, follow):
    site.write(site.folder / "work/notes.txt", "keep me")
    old = [site.write(site.folder / f"backups/backup-2020010{n}T0Z.tar.gz", "") for n in range(8)]
    follow("nightly-backup", 0, 1)
    site.wait_for_runs(1)
    *kept, newest = sorted(site.folder.glob("backups/*"))
    assert kept == old[2:]
    with tarfile.open(newest) as archive:
        assert archive.extractfile("./notes.txt").read() == b"keep me"


@pytest.fixture
def ntfy(tmp_path):
    with ntfy_server(tmp_path) as server:
        yield server


def test_deploy_on_push(site, follow, ntfy):
    need("openssl")
    origin = site.write(site.folder / "origin/index.html", "hello").parent
    git = [need("git"), "-C", origin, "-c", "user.name=Ann", "-c", "user.email=ann@example.com"]
    for arguments in (["init", "-b", "main"], ["add", "."], ["commit", "-m", "Say $(hello)"]):
        subprocess.run([*git, *arguments], env=site.env, check=True)
    commit = subprocess.check_output([*git, "rev-parse", "HEAD"], text=True).strip()
    follow("deploy-on-push", 0, REPOSITORY=str(origin))
    site.env |= ntfy.environment
    site.write(site.home / "config.yaml", "attentionNotices: [{platform: ntfy, destination: lab}]")
    sender = github(site, "DEPLOY_SECRET")

    def asked_on_phone():
        asking = (each for each in ntfy.on_phone("lab") if "approval" in each["title"])
        return [each["click"].rpartition("/")[2] for each in asking]

    def push(**changes):
        event = {"ref": "refs/heads/main", "deleted": False, "after": commit} | changes
        return sender.post("deploy", event, headers={"X-GitHub-Event": "push"}).json()

    assert push(ref="refs/heads/draft")["status"] == "unmatched"
    assert "Not a commit" in json.dumps(site.wait_for(push(after="--all")["job"], "failed"))
    stale = [push()["job"]]
    until(lambda: asked_on_phone() == stale)
    stale.append(push()["job"])  # The next finds this one still at work, or not yet started.
    run = push()["job"]
    assert '\\"Say $(hello)\\" by Ann?' in json.dumps(site.wait_for(run, "paused"))
    assert site.sql("SELECT id FROM runs WHERE question IS NOT NULL") == [(run,)]
    until(lambda: asked_on_phone() == [run])
    assert "Superseded" in site.wait_for(stale[0], "cancelled")["metadata"]["error"]
    assert all(site.fails("workflow", "approve", each) for each in stale)
    assert not (site.folder / "site/current").exists()
    site.archon("workflow", "approve", run)
    site.wait_for(run, "completed")
    assert (site.folder / "site/current/index.html").read_text() == "hello"


def test_watched_inbox(site, follow):
    follow("watched-inbox", 0)
    site.serve(host=None)
    until(lambda: site.json("trigger", "status", "inbox")["triggers"][0]["enabledAt"])
    names = ["plain.csv", "it's $(touch x) *.csv"]
    for name in ("ignored.txt", *names):
        site.write(site.folder / "inbox" / name, name)
    until(lambda: len(list(site.folder.glob("archive/*/*"))) >= 2)
    until(lambda: not site.sql("SELECT id FROM runs WHERE status != 'completed'"))
    archived = {
        path.stem: gzip.decompress(path.read_bytes()) for path in site.folder.glob("archive/*/*")
    }
    assert archived == {name: name.encode() for name in names}


GH = """\
#!/bin/sh
case "$1 $2" in
    "pr diff") echo "+ total = price / 0" ;;
    "pr comment") { echo "$*"; cat; } > "$HOME/comment" ;;
esac
"""


def test_review_pull_request(site, follow):
    need("openssl")
    gh = site.write(site.folder / "bin/gh", GH)
    gh.chmod(0o755)
    with ModelApi() as api:
        api.script = ["Of the older commits.", "`total` divides by zero, and $(so) on."]
        variables = api.environment(site.folder, "claude")
        site.env["PATH"] = f"{gh.parent}:{variables.pop('PATH')}:{site.env['PATH']}"
        site.write(site.home / ".env", "".join(f"{k}={v}\n" for k, v in variables.items()))
        follow("review-pull-request", 0, REPOSITORY="acme/widgets")

        event = {
            "action": "opened",
            "number": 7,
            "pull_request": {"draft": False},
            "repository": {"full_name": "Acme/Widgets"},
        }
        kind = {"X-GitHub-Event": "pull_request"}
        sender = github(site, "REVIEW_SECRET")
        stale = sender.post("review", event, headers=kind).json()["job"]
        until(lambda: site.status_of(stale) in ("paused", "failed"))
        run = sender.post("review", event | {"action": "synchronize"}, headers=kind).json()["job"]
        assert site.status_of(stale) == "cancelled"
        until(lambda: site.status_of(run) in ("paused", "failed"))
        assert "acme/widgets#7" in json.dumps(site.json("workflow", "attention", run))
        _, asked = api.requests
    assert "total = price / 0" in json.dumps(asked["messages"])
    assert not asked.get("tools")
    site.archon("workflow", "approve", run)
    site.wait_for(run, "completed")
    assert (site.folder / "comment").read_text().splitlines() == [
        "pr comment --repo acme/widgets --body-file - -- 7",
        "`total` divides by zero, and $(so) on.",
    ]


DEMO = [sys.executable, "-I", "-S", PROJECT / "examples/demo.py", ARCHON]


def test_the_demo_ends_by_itself_without_a_terminal(site):
    shown = subprocess.check_output(DEMO, env=site.env, text=True)
    assert "Refund 480 EUR for order A-1002?" in shown
    assert "Refunded 480 EUR for order A-1002" in shown
    assert re.search(r"^NAME +STATUS .*\ndisk +active ", shown, re.MULTILINE)
    assert not re.search(r"^[{[]|\x1b|\b(binding|receipt|lane|checkout)", shown, re.MULTILINE)
    assert not site.processes()


def test_on_a_terminal_the_demo_leaves_the_console_open_until_interrupted(site):
    ours, theirs = pty.openpty()
    scratch = site.folder / "scratch"
    scratch.mkdir()
    demo = subprocess.Popen(DEMO, env=site.env | {"TMPDIR": str(scratch)}, stdout=theirs)
    os.close(theirs)
    with os.fdopen(ours) as screen:
        link = next(line.strip() for line in screen if line.startswith("http://127.0.0.1:"))
        assert httpx.get(link, trust_env=False, follow_redirects=True).is_success
        demo.send_signal(signal.SIGINT)
        assert demo.wait() == 0
    assert not site.processes()
    assert not list(scratch.iterdir())
