"""Named triggers on a site."""

import json
import time

from archond.sources.schemes import SCHEMES
from archond.sources.verifier import sign
from tests.support.site import SECRET, until

LOG = 'echo "${INPUTS_N-ran}" >> ran'
"""A command that notes each run, and its input `n`, in the project's file `ran`."""


def define(site, name, *options, run=LOG):
    return site.json("trigger", "set", name, "--run", run, *options, "--enable")["triggers"][0]


def define_hook(site, name, *options, auth="github", run=LOG):
    site.archon("init", "--webhook")
    (site.home / ".env").write_text(f"HOOK_KEY={SECRET}\n")
    return define(site, name, "--auth", auth, "--credential-env", "HOOK_KEY", *options, run=run)


def status(site, name):
    return site.json("trigger", "status", name)["triggers"][0]


def until_status(site, name, wanted):
    return until(lambda: (view := status(site, name))["status"] == wanted and view, what=wanted)


def ran(site, count=0):
    """The lines that `LOG` has written, once there are at least `count`."""

    def lines():
        path = site.project / "ran"
        return path.read_text().splitlines() if path.exists() else []

    until(lambda: len(lines()) >= count, what=f"{count} runs")
    return lines()


def receipts(site):
    return site.sql("SELECT outcome, reason FROM receipts ORDER BY seq")


class Sender:
    """Posts to a daemon's hooks as one kind of sender would."""

    def __init__(self, daemon, auth="github", secret=SECRET):
        self.http, self.address = daemon.http, daemon.address("webhooks")
        self.scheme, self.secret, self.sent = SCHEMES[auth], secret, 0

    def post(self, name, body, delivery_id=None, headers=None):
        self.sent += 1
        body = body if isinstance(body, bytes) else json.dumps(body).encode()
        signed = sign(self.scheme, self.secret, body, delivery_id or f"d{self.sent}", time.time())
        return self.http.post(
            f"{self.address}/hooks/{name}", content=body, headers=signed | (headers or {})
        )
