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


@contextmanager
def ntfy_server(folder):
    with socket.create_server(("127.0.0.1", 0)) as probe:
        address = f"127.0.0.1:{probe.getsockname()[1]}"
    (folder / "server.yml").write_text(f'listen-http: "{address}"\nlog-level: warn\n')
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
