"""A real Gitea on loopback, with a home of its own and a throwaway account."""

import os
import socket
import subprocess
import time
from contextlib import contextmanager

import httpx

from tests.support.programs import need

USER, PASSWORD = "ann", "throwaway-password"

SETTINGS = """\
I_AM_BEING_UNSAFE_RUNNING_AS_ROOT = true
WORK_PATH = {folder}
[server]
HTTP_ADDR = 127.0.0.1
HTTP_PORT = {port}
ROOT_URL = http://127.0.0.1:{port}/
{ssh}
OFFLINE_MODE = true
[database]
DB_TYPE = sqlite3
[security]
INSTALL_LOCK = true
[webhook]
ALLOWED_HOST_LIST = loopback
[cron.update_checker]
ENABLED = false
[oauth2]
JWT_SIGNING_ALGORITHM = HS256
[log]
LEVEL = Warn
"""


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


class Gitea:
    def __init__(self, folder, port, api):
        self.folder, self.port, self.api = folder, port, api
        self.clone = folder / "clone"

    def create_repository(self, name):
        self.api.post("/user/repos", json={"name": name}).raise_for_status()

    def add_hook(self, repository, url, secret, content_type, events=("push",)):
        config = {"url": url, "secret": secret, "content_type": content_type}
        hook = {"type": "gitea", "active": True, "events": events, "config": config}
        self.api.post(f"/repos/{USER}/{repository}/hooks", json=hook).raise_for_status()

    def url_of(self, repository):
        return f"http://{USER}:{PASSWORD}@127.0.0.1:{self.port}/{USER}/{repository}.git"

    def push(self, repository, message):
        """Commit all that is in `clone`, push it, and give the commit's id."""
        identity = ["-c", "user.name=Ann", "-c", "user.email=ann@example.com"]
        self.clone.mkdir(exist_ok=True)
        within = {"cwd": self.clone, "env": _environment(self.folder), "text": True}
        for words in (
            ["init", "-qb", "main"],
            ["add", "."],
            [*identity, "commit", "-q", "--allow-empty", "-m", message],
            ["push", "-q", self.url_of(repository), "main"],
        ):
            subprocess.run(["git", *words], **within, check=True)
        return subprocess.check_output(["git", "rev-parse", "HEAD"], **within).strip()


@contextmanager
def running_gitea(folder, *, ssh=False):
    folder.mkdir()
    port, env = free_port(), _environment(folder)
    (folder / "app.ini").write_text(
        SETTINGS.format(folder=folder, port=port, ssh=_ssh(folder, ssh))
    )
    gitea = [need("gitea"), "--config", str(folder / "app.ini"), "--work-path", str(folder)]
    account = ["--username", USER, "--password", PASSWORD, "--email", "ann@example.com"]
    for words in (["migrate"], ["admin", "user", "create", *account]):
        subprocess.run([*gitea, *words], env=env, check=True)
    base = f"http://127.0.0.1:{port}/api/v1"
    with (
        httpx.Client(base_url=base, auth=(USER, PASSWORD), trust_env=False, timeout=60) as api,
        subprocess.Popen([*gitea, "web"], env=env) as server,
    ):
        try:
            while not _answers(api):
                assert server.poll() is None, "Gitea stopped"
                time.sleep(0.1)
            yield Gitea(folder, port, api)
        finally:
            server.kill()


def new_ssh_key(path):
    """Give its public half."""
    subprocess.run([need("ssh-keygen"), "-q", "-t", "ed25519", "-N", "", "-f", path], check=True)
    return path.with_suffix(".pub").read_text()


def _ssh(folder, is_on):
    if not is_on:
        return "DISABLE_SSH = true"
    new_ssh_key(folder / "host")
    return f"""START_SSH_SERVER = true
BUILTIN_SSH_SERVER_USER = git
SSH_DOMAIN = 127.0.0.1
SSH_LISTEN_HOST = 127.0.0.1
SSH_PORT = {free_port()}
SSH_SERVER_HOST_KEYS = {folder}/host"""


def _answers(api):
    try:
        return api.get("/version").is_success
    except httpx.TransportError:
        return False


def _environment(folder):
    return {"PATH": os.environ["PATH"], "HOME": str(folder)}
