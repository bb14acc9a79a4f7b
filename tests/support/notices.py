"""A site with routes: its settings, its pausing workflows, and its browsers."""

import json
import os
import sys
from contextlib import closing
from pathlib import Path
from unittest.mock import patch

import msgspec

from archond.config.home import Home
from archond.coroutines import without_loop
from archond.model.notice import Subscription
from archond.model.user import Caller
from archond.operations.base import Context, Nothing
from archond.operations.cold import Cold
from archond.operations.notices import browsers
from archond.operations.notices import routes as notices
from archond.system import control_socket
from tests.support import foreign_plugin
from tests.support.site import until


def configure(site, *routes, variables=None, **settings):
    """Write config.yaml with routes such as `slack:C1`, and the home's .env."""
    site.home.mkdir(exist_ok=True)
    if variables is not None:
        site.write(site.home / ".env", "".join(f"{k}={v}\n" for k, v in variables.items()))
    written = [dict(zip(("platform", "destination"), r.split(":", 1), strict=True)) for r in routes]
    site.write(site.home / "config.yaml", json.dumps({"attentionNotices": written, **settings}))


def operate(site, operation, request=None):
    """Call an operation in the daemon, without the cost of starting a command."""
    connection = control_socket.connect(Home(site.home))
    return json.loads(
        control_socket.post(
            connection, operation.name, request or Nothing(), module=operation.module, timeout=60
        )
    )


def route(site, route_id):
    return next((r for r in operate(site, notices.list_routes) if r["id"] == route_id), None)


def wait_for_route(site, route_id, **wanted):
    def matching():
        found = route(site, route_id)
        return found if found and wanted.items() <= found.items() else None

    return until(matching, what=f"{route_id} to have {wanted}")


def asking_workflow(site, node, name="deploy"):
    nodes = [{"id": "ask", **node}, {"id": "then", "depends_on": ["ask"], "bash": "echo on"}]
    site.workflow(name, f"mutates_checkout: false\nnodes: {json.dumps(nodes)}\n")


def pause(site, message="Ship it?", node=None):
    """Run a workflow from the command line up to its question, and give the run's id."""
    asking_workflow(site, node or {"approval": {"message": message}})
    done = site.archon("workflow", "run", "deploy", check=False)
    # A plugin that cancels at once can do so before the command has ended.
    assert done.returncode == 0 or "Run cancelled" in done.stderr, done.stderr
    return site.sql("SELECT id FROM runs ORDER BY seq DESC LIMIT 1")[0][0]


def as_user(site, operation, request, role="admin"):
    """Call an operation as the console would for the site's signed-in user."""
    runtime = Cold(Home(site.home))
    context = Context(runtime, Caller("api", role, site.user_id))
    store = {"DATABASE_URL": site.env.get("DATABASE_URL", "")}
    with patch.dict(os.environ, store), closing(runtime.database):
        return without_loop(operation(context, request))


def subscribe(site, push, browser):
    key = as_user(site, browsers.push_key, Nothing()).public_key
    subscription = msgspec.convert(push.subscribe(browser, key), Subscription)
    as_user(site, browsers.subscribe_browser, subscription)
    return subscription


class Pigeon:
    """The foreign plugin: its executable, and what it was sent."""

    def __init__(self, folder):
        self.log = folder / "pigeon.jsonl"
        self.log.touch()
        self.variables = {"PIGEON_LOG": self.log, "PIGEON_TOKEN": "dummy-pigeon-token"}
        self.executable = folder / "archon-chat-pigeon"
        source = Path(foreign_plugin.__file__).read_text()
        self.executable.write_text(f"#!{sys.executable} -IS\n{source}")

    def heard(self, method):
        messages = map(json.loads, self.log.read_text().split("\n")[:-1])
        return [message for message in messages if message.get("method") == method]

    def wait_for(self, method, count=1):
        until(lambda: len(self.heard(method)) >= count, what=f"{count} of {method}")
        return self.heard(method)[count - 1]
