"""What archond is measured beside."""

import hmac
import json
import socket
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager
from pathlib import Path

import psutil
import trio

from tests.benchmarks.measuring import PEERS, quietly, request, seconds
from tests.support.programs import need
from tests.support.site import until

HUB_SECRET = "benchmark"


async def empty_app(scope, receive, send):
    if scope["type"] == "lifespan":
        while True:
            await send({"type": f"{(await receive())['type']}.complete"})
    else:
        while (await receive()).get("more_body"):
            pass
        await send(
            {"type": "http.response.start", "status": 200, "headers": [(b"content-length", b"2")]}
        )
        await send({"type": "http.response.body", "body": b"OK"})


def hub_signed(body):
    return {
        "x-hub-signature-256": "sha256=" + hmac.digest(HUB_SECRET.encode(), body, "sha256").hex()
    }


@contextmanager
def _serving(argv_for_port, **options):
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    silent = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    process = psutil.Popen(argv_for_port(port), **silent, **options)
    try:
        until(lambda: process.net_connections("tcp"))
        yield f"http://127.0.0.1:{port}", process
    finally:
        process.kill()
        process.wait()


def hypercorn(site):
    """An app that reads the body and answers, on hypercorn as it comes."""
    config = site.write("hypercorn.toml", "keep_alive_max_requests = 1000000")
    command = [sys.executable, "-m", "hypercorn", "-k", "trio", "-w", "0", "-c", config]
    return _serving(lambda port: [*command, "-b", f"127.0.0.1:{port}", f"{__name__}:empty_app"])


def webhook(site, script):
    """adnanh/webhook, checking a signature and then running `script` with bash."""
    signature = {"source": "header", "name": "X-Hub-Signature-256"}
    hook = {
        "id": "run",
        "execute-command": need("bash"),
        "pass-arguments-to-command": [
            {"source": "string", "name": each} for each in ("-c", script)
        ],
        "trigger-rule": {
            "match": {"type": "payload-hmac-sha256", "secret": HUB_SECRET, "parameter": signature}
        },
    }
    command = [
        need("webhook"),
        "-hooks",
        site.write("hooks.json", json.dumps([hook])),
        "-ip",
        "127.0.0.1",
    ]
    return _serving(lambda port: [*command, "-port", str(port)], cwd=site.project, env=site.env)


def webhook_request(body):
    return request("/hooks/run", body, hub_signed(body) | {"content-type": "application/json"})


def spawn_rate(count, at_once):
    """Of `bash -c :` from a bare trio loop."""

    async def spawn():
        for _ in range(count // at_once):
            await trio.run_process(["bash", "-c", ":"])

    async def main():
        async with trio.open_nursery() as nursery:
            for _ in range(at_once):
                nursery.start_soon(spawn)

    return count / seconds(lambda: trio.run(main))


def dbos_rate(way, count, at_once):
    """Of durable workflows that each spawn `bash -c :`, on a new SQLite file."""
    argv = [PEERS["dbos"], Path(__file__).with_name("dbos_app.py"), way, str(count), str(at_once)]
    with tempfile.TemporaryDirectory() as folder:
        env = {"HOME": folder, "PATH": "/usr/bin:/bin"}
        return float(subprocess.check_output(argv, cwd=folder, env=env))


def archon(site, *args):
    """One command of the Archon peer as work to time, in a home of its own. Without one, None."""
    if "archon" not in PEERS:
        return None
    home = site.folder / "peer"
    # With this, it does not ask GitHub for a newer release during the next hour.
    checked = {"latestVersion": "0.0.0", "releaseUrl": "none", "checkedAt": 1000 * time.time()}
    site.write(home / ".archon/update-check.json", json.dumps(checked))
    env = {"HOME": str(home), "PATH": "/usr/bin:/bin", "DO_NOT_TRACK": "1"}
    return quietly([PEERS["archon"], *args], site.project, env)


def as_repository(site):
    """Archon works only in one."""
    git = ["git", "-c", "user.name=Benchmark", "-c", "user.email=benchmark@example.com"]
    for args in (["init", "-b", "main"], ["add", "."], ["commit", "--allow-empty", "-m", "First"]):
        quietly(git + args, site.project, site.env)()
