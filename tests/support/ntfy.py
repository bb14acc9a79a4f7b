"""A real ntfy server on a loopback port."""

import json
import socket
import subprocess
import time
from contextlib import contextmanager, suppress

import httpx

from tests.support.programs import need
from tests.support.services import PATIENCE


class Ntfy:
    def __init__(self, url):
        self.url = url
        self.environment = {"NTFY_URL": url}

    def wait_for(self, topic, count=1):
        """The first `count` messages of a topic, as a subscriber gets them."""
        messages = []
        url = f"{self.url}/{topic}/json?since=all"
        with httpx.stream("GET", url, timeout=PATIENCE, trust_env=False) as response:
            for event in map(json.loads, response.iter_lines()):
                messages += [event] if event["event"] == "message" else []
                if len(messages) == count:
                    break
        return messages

    def on_phone(self, topic):
        """What an app shows now: a message replaces the last one of its sequence."""
        lines = httpx.get(f"{self.url}/{topic}/json?poll=1", trust_env=False).iter_lines()
        latest = {each.get("sequence_id", each["id"]): each for each in map(json.loads, lines)}
        return list(latest.values())


@contextmanager
def ntfy_server(folder, **more):
    with socket.create_server(("127.0.0.1", 0)) as probe:
        address = f"127.0.0.1:{probe.getsockname()[1]}"
    settings = {
        "listen-http": address,
        "log-level": "warn",
        "visitor-request-limit-exempt-hosts": "127.0.0.1",  # Tests poll it.
        **more,
    }
    (folder / "server.yml").write_text(json.dumps(settings))
    argv = [need("ntfy"), "serve", "--config", folder / "server.yml"]
    with subprocess.Popen(argv, env={"HOME": str(folder)}, cwd=folder) as process:
        try:
            while process.poll() is None:
                with suppress(httpx.ConnectError):
                    httpx.get(f"http://{address}/v1/health", trust_env=False)
                    break
                time.sleep(0.02)
            assert process.poll() is None, "ntfy did not start"
            yield Ntfy(f"http://{address}")
        finally:
            process.kill()
