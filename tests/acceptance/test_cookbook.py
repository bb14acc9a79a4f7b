"""The commands of the README and the cookbook, with real restic, ntfy and Gitea."""

import gzip
import re
import socket
import subprocess

import httpx
import psutil
import pytest

from archond.config.variables import read_env_file
from tests.support.gitea import free_port, running_gitea
from tests.support.manual import PROJECT, blocks
from tests.support.ntfy import ntfy_server
from tests.support.programs import need
from tests.support.site import until
from tests.support.triggers import status, until_status

PAGE = PROJECT / "docs/cookbook.md"
PHONE, BACKUP, MENDED, INBOX, DEPLOY, REBOOT, DAY_TO_DAY = (
    block.text for block in blocks("sh", pages=[PAGE])
)
TOPIC, PASSWORD = "lab-7f3a9c", "correct-horse-battery"


def follow(site, block, own=None):
    """Type a block, with the reader's `own` values for the page's."""
    for shown, value in (own or {}).items():
        assert shown in block
        block = block.replace(shown, str(value))
    assert "example.com" not in block
    return subprocess.check_output(["bash", "-ec", block], cwd=site.folder, env=site.env, text=True)


@pytest.fixture
def phone(site):
    """Sets up the phone and starts the daemon. Gives what it shows besides the test notice."""
    site.home = site.folder / ".archon"
    del site.env["ARCHON_HOME"]
    with ntfy_server(site.folder) as ntfy:
        follow(site, PHONE, {"https://ntfy.example.com": ntfy.url})
        assert ntfy.wait_for(TOPIC)[0]["title"] == "A test from archond"
        site.daemon = site.serve(host=None)
        yield lambda: {each["title"]: each["message"] for each in ntfy.on_phone(TOPIC)[1:]}


def test_the_first_job_of_the_readme(site):
    _, first_job = blocks("sh", pages=[PROJECT / "README.md"])
    before, serve, _ = first_job.text.partition("archon serve")
    assert serve and "Filesystem" in follow(site, before)
    site.serve(host=None)
    assert until_status(site, "disk", "active")["lastSuccessAt"]


def test_a_nightly_backup(site, phone):
    nas, away = site.folder / "nas", site.folder / "away"
    site.write(site.folder / "work/notes.txt", "keep me")

    def restic(repository, *words):
        env = site.env | {"RESTIC_PASSWORD": PASSWORD}
        return subprocess.check_output([need("restic"), "-r", repository, *words], env=env)

    def point_at(repository, password):
        text = f"RESTIC_REPOSITORY={repository}\nRESTIC_PASSWORD={password}\n"
        site.write(site.folder / "backup.env", text)

    def until_it_has_failed(times):
        until(lambda: site.sql("SELECT 1 FROM runs WHERE retries_used >= :n", n=times))

    restic(away, "init")
    follow(site, BACKUP, {"/mnt/nas/restic": nas})
    site.archon("trigger", "set", "backup", "--retry-delay", "1h")  # Only we bring on a retry.
    site.archon("trigger", "fire", "backup")
    until_it_has_failed(1)
    assert "unable to open config file" in follow(site, MENDED)
    until_it_has_failed(2)
    away.rename(nas)
    follow(site, MENDED)
    site.wait_for_runs(1)
    assert restic(nas, "dump", "latest", site.folder / "work/notes.txt") == b"keep me"
    assert (status(site, "backup")["status"], phone()) == ("active", {})

    # A server that never answers. With a night in each second, the wait for the alert is short.
    with socket.create_server(("127.0.0.1", 0)) as silent:
        point_at(f"rest:http://127.0.0.1:{silent.getsockname()[1]}/", PASSWORD)
        site.archon("trigger", "set", "backup", "--cron", "* * * * * *")
        (stuck,) = until(phone, within=120).items()
        assert stuck[0] == "The trigger backup is stuck"

        # Someone who looks for the cause with `set -x` prints the password.
        point_at(nas, f"not-{PASSWORD}")
        traced = "set -x; RESTIC_PASSWORD=$RESTIC_PASSWORD restic backup ~/work"
        changes = ("--cron", "30 3 * * *", "--run", traced, "--retries", 1, "--retry-delay", "1s")
        site.archon("trigger", "disable", "backup", "--withdraw")
        site.archon("trigger", "set", "backup", *changes, "--enable")
        follow(site, re.search(r"`(archon workflow cancel \S+)`", stuck[1])[1])
    site.archon("trigger", "fire", "backup")
    shown = until(lambda: phone().get("backup failed"))
    assert shown.endswith("Fatal: wrong password or no key found")
    assert "RESTIC_PASSWORD=${RESTIC_PASSWORD}" in shown
    assert PASSWORD not in str(phone()) + site.archon("logs", "backup").stdout

    assert '"failing"' in follow(site, DAY_TO_DAY)
    assert status(site, "backup")["status"] == "disabled"


def test_an_inbox(site, phone):
    """tests/chaos/test_inbox.py takes an inbox's disk away."""
    inbox, archive = site.folder / "inbox", site.folder / "archive"
    follow(site, INBOX)
    names = [f"it's $(touch x) *{number}" for number in range(20)]
    with (inbox / "slow").open("w") as slow:
        print("first half", file=slow, flush=True)
        for name in names:
            site.write(inbox / name, name)
        site.wait_for_runs(1)
        site.archon("restart")
        site.wait_for_runs(len(names))
        assert [path.name for path in inbox.iterdir()] == ["slow"]
        print("second half", file=slow)
    site.wait_for_runs(len(names) + 1)
    site.write(inbox / "slow", "another of that name")
    site.wait_for_runs(len(names) + 2)
    archived = {
        (path.name.partition(".")[0], gzip.decompress(path.read_bytes()).decode())
        for path in archive.iterdir()
    }
    slow_ones = {("slow", "first half\nsecond half\n"), ("slow", "another of that name")}
    assert archived == {(name, name) for name in names} | slow_ones
    assert until_status(site, "inbox", "active")["fired"] == len(archived)
    assert (list(inbox.iterdir()), phone()) == ([], {})


RESTART = """\
#!/bin/sh
[ ! -e broken ] || { echo "The build is broken"; exit 1; }
[ ! -e ~/site.pid ] || kill "$(cat ~/site.pid)"
flock --no-fork ~/site.lock python -m http.server --bind 127.0.0.1 "$SITE_PORT" &
echo $! > ~/site.pid
"""


def test_a_deploy_from_gitea(site, phone):
    for program in ("curl", "flock", "openssl"):
        need(program)
    port = free_port()

    def server():
        """Its pid and page. It logs each request to the output of a job that has ended."""
        process = psutil.Process(int((site.folder / "site.pid").read_text()))
        until(lambda: process.net_connections())
        return process.pid, httpx.get(f"http://127.0.0.1:{port}/page", trust_env=False).text

    with running_gitea(site.folder / "gitea") as gitea:

        def push(name, text):
            """The status that the commit gets."""
            site.write(gitea.clone / name, text).chmod(0o755)
            statuses = f"/repos/ann/site/commits/{gitea.push('site', name)}/statuses"
            (only,) = until(lambda: gitea.api.get(statuses).json())
            return only["context"], only["status"]

        address = f"http://127.0.0.1:{gitea.port}"
        gitea.create_repository("site")
        subprocess.run(["git", "clone", "-q", f"{address}/ann/site.git", site.folder / "site"])
        wanted = {"name": "deploy", "scopes": ["write:repository"]}
        token = gitea.api.post("/users/ann/tokens", json=wanted).json()["sha1"]
        follow(site, DEPLOY, {"https://git.example.com": address, "YOUR-TOKEN": token})
        secret = read_env_file(site.home / ".env")["DEPLOY_SECRET"]
        gitea.add_hook("site", f"{site.daemon.address('webhooks')}/hooks/deploy", secret, "json")

        site.write(gitea.clone / "page", "one")
        assert push("restart.sh", RESTART.replace("$SITE_PORT", str(port))) == ("deploy", "success")
        first = server()
        site.archon("restart")
        assert server() == first == (first[0], "one")

        assert push("page", "two") == ("deploy", "success")
        second = server()
        assert second[0] != first[0] and second[1] == "two"

        assert push("broken", "") == ("deploy", "failure")
        assert until(phone)["deploy failed"].endswith("The build is broken")

    assert site.daemon.stop() == 0
    assert server() == second
    follow(site, REBOOT)
    assert status(site, "site")["settings"]["cron"] == "@reboot"
