"""`archon restart`. The one-file build's is in test_binary.py."""

import socket
from urllib.parse import urlsplit

import httpx
import psutil

from archond.config.home import Home
from archond.journal.schema import VERSION
from archond.model.lifetime import RestartDaemon
from archond.system import daemon_client
from tests.support.site import signed, until
from tests.support.stopping import begin, posting, steps
from tests.support.triggers import define_hook

NEXT_VERSION = "import archond; archond.__version__ = '99.0'"


def test_it_becomes_the_installed_version_and_no_step_or_sender_notices(any_site):
    site = any_site
    installed = site.write("installed/sitecustomize.py", "")
    site.env["PYTHONPATH"] = str(installed.parent)
    define_hook(site, "push", "--overlap", "skip", run="sleep 600")
    daemon, run_id = begin(site)
    addresses = site.json("status")["listeners"]

    with posting(f"{daemon.address('webhooks')}/hooks/push") as statuses:
        site.archon("restart")
        installed.write_text(NEXT_VERSION)
        now = site.json("restart")
    assert statuses.keys() == {202}
    assert site.sql("SELECT count(*) FROM receipts") == [(statuses[202] + 1,)]
    assert (now["pid"], now["version"]) == (daemon.process.pid, "99.0")
    assert site.json("status")["listeners"] == addresses

    site.write("go", "")
    site.wait_for(run_id, "completed")
    assert steps(site) == ["first", "second"]
    assert [event for event in daemon.events() if event["level"] == "error"] == []


def test_it_stays_as_it_is_if_the_new_one_could_not_start(site):
    installed = site.write("installed/sitecustomize.py", "")
    site.archon("init")
    assert "archon serve" in site.fails("restart")
    del site.env["PORT"]
    settings = site.write(site.home / "config.yaml", "console: {port: 0}")
    daemon = site.serve(env={"PYTHONPATH": str(installed.parent)})

    def refusal(path, text):
        before = path.read_text()
        path.write_text(text)
        said = site.fails("restart")
        path.write_text(before)
        assert "stays as it is" in said
        return said

    assert "not valid TOML" in refusal(site.home / "triggers.toml", "[")
    assert "config.yaml" in refusal(settings, "console: [")
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        assert f"can't open 127.0.0.1:{port}" in refusal(settings, f"console: {{port: {port}}}")
    assert "hypercorn" in refusal(installed, "import sys; sys.modules['hypercorn'] = None")
    older = f"import archond.journal.schema as s; s.VERSION = {VERSION - 1}"
    assert f"has schema {VERSION}" in refusal(installed, older)
    assert daemon.events("daemon_restarting") == []

    before = daemon.address("console")
    settings.write_text(f"console: {{port: {port}}}")
    site.archon("restart")
    until(lambda: daemon.address("console").endswith(f":{port}"))
    assert httpx.get(f"http://127.0.0.1:{port}/health", trust_env=False).is_success
    with socket.socket() as probe:
        assert probe.connect_ex(("127.0.0.1", urlsplit(before).port)) != 0


def test_it_stays_this_version_if_the_new_program_goes_away_after_its_check(site):
    daemon, run_id = begin(site)
    fleeting = site.write("fleeting", '#!/bin/sh\nrm "$0"\n')
    fleeting.chmod(0o700)
    home = Home(site.home)
    request = RestartDaemon(command=[str(fleeting), "serve"])
    now = daemon_client.restart(home, daemon_client.find_daemon(home), request)
    assert (now.pid, len(daemon.events("restart_failed"))) == (daemon.process.pid, 1)
    site.write("go", "")
    site.wait_for(run_id, "completed")
    assert steps(site) == ["first", "second"]


def test_a_slow_upload_is_waited_for_and_steps_inherit_nothing(site):
    daemon, run_id = begin(site, detach=True)
    process = psutil.Process(daemon.process.pid)
    (owner,) = process.children()
    headers = signed(b"{}") | {"Host": "a", "Content-Length": 2, "Expect": "100-continue"}
    head = "".join(f"{name}: {value}\r\n" for name, value in headers.items())
    with socket.create_connection(("127.0.0.1", urlsplit(daemon.address("webhooks")).port)) as raw:
        raw.sendall(f"POST /webhooks/sources/orders HTTP/1.1\r\n{head}\r\n".encode())
        assert raw.recv(4096).startswith(b"HTTP/1.1 100")
        restart = site.spawn("restart")
        until(lambda: daemon.events("daemon_restarting"))
        raw.sendall(b"{}")
        assert raw.recv(4096).startswith(b"HTTP/1.1 200")
    assert restart.wait(60) == 0

    site.write("go", "")
    site.wait_for(run_id, "completed")
    site.workflow("show", "nodes: [{id: a, bash: 'env; ls -l /dev/fd/'}]")
    shown = str(site.wait_for(site.fire("show")["requestId"], "completed"))
    assert "HANDOVER" not in shown and "daemon.lock" not in shown
    until(lambda: not psutil.pid_exists(owner.pid), what="the detached owner to be reaped")
