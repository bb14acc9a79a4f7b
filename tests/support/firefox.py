"""Firefox, through geckodriver. Playwright drives only its own patched build."""

import os
import subprocess
import time
from contextlib import contextmanager, suppress

import httpx

from tests.support.gitea import free_port
from tests.support.programs import need
from tests.support.site import until

ENTER = "\ue007"
_PREFERENCES = {
    "network.dns.disabled": True,
    "fission.autostart": False,
    "dom.ipc.processPrelaunch.enabled": False,
    "ui.prefersReducedMotion": 1,
}


class Firefox:
    """The few commands of the W3C's WebDriver that the tests need."""

    def __init__(self, client):
        self._client = client

    def send(self, path, **body):
        answer = self._client.post(path, json=body)
        assert answer.is_success, answer.text
        return answer.json()["value"]

    def wait_for(self, selector, text):
        script = "return document.querySelector(arguments[0])?.textContent"

        def is_there():
            """While one page gives way to the next, a script may fail or give nothing."""
            answer = self._client.post("execute/sync", json={"script": script, "args": [selector]})
            return answer.is_success and text in (answer.json()["value"] or "")

        until(lambda: is_there() or time.sleep(0.2), what=f"{text!r} in {selector}")

    def type(self, selector, keys):
        (element,) = self.send("element", using="css selector", value=selector).values()
        self.send(f"element/{element}/value", text=keys)


@contextmanager
def firefox(folder):
    port = free_port()
    options = {"binary": need("firefox-esr"), "args": ["-headless"], "prefs": _PREFERENCES}
    argv = [need("geckodriver"), "--port", str(port), "--websocket-port", "0"]
    environment = {"PATH": os.environ["PATH"], "HOME": str(folder), "TMPDIR": str(folder)}
    with (
        subprocess.Popen(argv, env=environment) as driver,
        httpx.Client(base_url=f"http://127.0.0.1:{port}", timeout=100, trust_env=False) as client,
    ):

        def is_ready():
            with suppress(httpx.ConnectError):
                return client.get("status").is_success

        try:
            until(is_ready)
            wanted = {"alwaysMatch": {"moz:firefoxOptions": options}}
            started = Firefox(client).send("session", capabilities=wanted)
            client.base_url = session = f"{client.base_url}/session/{started['sessionId']}"
            try:
                yield Firefox(client)
            finally:
                client.delete(session)
        finally:
            driver.kill()
