"""A scratch home and project, with the real command and the real daemon."""

import base64
import hashlib
import hmac
import json
import os
import signal
import subprocess
import sys
import textwrap
import time
import uuid
from contextlib import closing, suppress
from pathlib import Path

import httpx
import psutil

from archond.config.home import Home
from archond.journal import store
from archond.system.owners import pid_of

ARCHON = os.environ.get("ARCHON_TEST_COMMAND") or str(Path(sys.executable).with_name("archon"))
MEASURING = os.environ.get("COVERAGE_PROCESS_CONFIG")
"""Set under `make coverage`. A Python process that has it records which branches it takes."""
PROBES = str(Path(__file__).parents[1] / "chaos/probes")
HOST = "test-host"
KEY = b"0123456789abcdef0123456789abcdef"
SECRET = "whsec_" + base64.b64encode(KEY).decode()


def until(condition, *, within=60, what=None):
    """Poll until `condition` gives something true, and give that."""
    deadline = time.monotonic() + within
    while not (found := condition()):
        assert time.monotonic() < deadline, f"gave up waiting for {what or condition}"
        time.sleep(0.02)
    return found


def signed(body, delivery_id=None):
    """Standard Webhooks headers."""
    delivery_id, stamp = delivery_id or str(uuid.uuid4()), str(int(time.time()))
    mac = hmac.digest(KEY, f"{delivery_id}.{stamp}.".encode() + body, hashlib.sha256)
    return {
        "webhook-id": delivery_id,
        "webhook-timestamp": stamp,
        "webhook-signature": "v1," + base64.b64encode(mac).decode(),
    }


class Site:
    def __init__(self, folder, program=None, **variables):
        self.folder = folder
        self._program = program
        self.home = folder / "home"
        self.project = folder / "project"
        self.loop_report = folder / "blocked-the-loop.txt"
        self.project.mkdir(parents=True)
        self.env = {
            "PATH": f"{Path(self.program).parent}:{os.environ['PATH']}",
            "HOME": str(folder),
            "USER": "tester",
            "LANG": "C.UTF-8",
            "ARCHON_HOME": str(self.home),
            "ARCHON_WEBHOOK_PORT": "0",
            "PORT": "0",
            **variables,
        }
        if "ARCHON_TEST_COMMAND" in os.environ:  # Or the binary would unpack itself for each test.
            self.env["XDG_DATA_HOME"] = str(Path(ARCHON).parent / "data")
        if MEASURING:
            self.env["COVERAGE_PROCESS_CONFIG"] = MEASURING
        self._user_id = None

    @property
    def program(self):
        """Looked up each time, since a test may put another build in the place of `ARCHON`."""
        return self._program or ARCHON

    def archon(self, *args, check=True, env=None, stdin=None):
        done = subprocess.run(
            [self.program, *map(str, args)],
            cwd=self.project,
            env=self.env | (env or {}),
            input=stdin or "",
            capture_output=True,
            text=True,
        )
        assert "Traceback" not in done.stderr, done.stderr
        assert not check or done.returncode == 0, done.stdout + done.stderr
        return done

    def json(self, *args, **options):
        return json.loads(self.archon(*args, "--json", **options).stdout)

    def fails(self, *args, **options):
        """What a command that must fail says."""
        done = self.archon(*args, check=False, **options)
        assert done.returncode == 1, done.stdout + done.stderr
        return done.stderr

    def spawn(self, *args, env=None, **options):
        options = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True} | options
        return subprocess.Popen(
            [self.program, *map(str, args)],
            cwd=self.project,
            env=self.env | (env or {}),
            stdin=subprocess.DEVNULL,
            **options,
        )

    def write(self, path, text):
        """Write a file in the project, or at an absolute path."""
        path = self.project / path
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(textwrap.dedent(text))
        return path

    def workflow(self, name, body):
        head = f"name: {name}\ndescription: A test.\n"
        return self.write(f".archon/workflows/{name}.yaml", head + textwrap.dedent(body))

    @property
    def user_id(self):
        self._user_id = self._user_id or self.json("trigger", "whoami")["runAsUserId"]
        return self._user_id

    def binding(self, workflow, *, inputs=None, isolation=None, **keys):
        launch = {
            "cwd": str(self.project),
            "workflowName": workflow,
            "inputs": inputs or {},
            "isolation": isolation or {"kind": "in-place"},
        }
        return {
            "bindingId": workflow,
            "hostId": HOST,
            "runAsUserId": self.user_id,
            "resource": "shared",
            "overlap": "queue",
            "launch": launch,
        } | keys

    def fire_file(self, workflow, **keys):
        config = {
            "version": 1,
            "sourceInstanceId": "timer",
            "binding": self.binding(workflow, bindingRevision=None, **keys),
            "schedule": {"intervalSeconds": 60, "runAtLoad": False},
        }
        return self.write(self.folder / f"fire-{uuid.uuid4()}.json", json.dumps(config))

    def fire(self, workflow, **keys):
        """Fire a binding, and give its disposition."""
        receipt = self.json("trigger", "fire", "--config", self.fire_file(workflow, **keys))
        return receipt["bindings"][0]["disposition"]

    def source(self, *bindings):
        """Configure the Standard Webhooks source `orders`, which `Daemon.deliver` posts to."""
        config = {
            "version": 1,
            "signingSecretEnv": "ORDER_SIGNING_SECRET",
            "bindings": [{"inputMapping": {}} | binding for binding in bindings],
        }
        source = {"sourceInstanceId": "orders", "module": "standard-webhooks", "config": config}
        path = self.write(
            self.folder / "sources.json", json.dumps({"version": 1, "sources": [source]})
        )
        self.env |= {"ARCHON_WEBHOOK_SOURCES": str(path), "ORDER_SIGNING_SECRET": SECRET}

    def serve(self, *, host=HOST, env=None):
        named = {"ARCHON_TRIGGER_HOST": host} if host else {}
        probe = {"PYTHONPATH": PROBES, "ARCHON_TEST_LOOP": str(self.loop_report)}
        is_probed = "PYTEST_CURRENT_TEST" in os.environ and not MEASURING  # So not a benchmark's.
        is_probed &= self.env.get("PYTHONPATH", PROBES) == PROBES
        return Daemon(self, named | (probe if is_probed else {}) | (env or {}))

    def connect(self):
        if url := self.env.get("DATABASE_URL"):
            from archond.journal.postgres import Postgres

            return Postgres(url)
        return store.connect(Home(self.home))

    def sql(self, query, **parameters):
        """Read the journal directly, which is far quicker than a command."""
        with closing(self.connect()) as database:
            return [tuple(row) for row in database.execute(query, parameters).fetchall()]

    def status_of(self, run_id):
        rows = self.sql("SELECT status FROM runs WHERE id = :id", id=run_id)
        return rows[0][0] if rows else None

    def signal_owner(self, run_id, how):
        ((owner,),) = self.sql("SELECT owner FROM runs WHERE id = :id", id=run_id)
        os.kill(pid_of(owner), how)

    def wait_for(self, run_id, status):
        """Wait until a run has a status, and give it as `workflow get --verbose` does."""
        final = {status, "completed", "cancelled"}
        until(lambda: self.status_of(run_id) in final, what=f"{run_id} to be {status}")
        run = self.json("workflow", "get", run_id, "--verbose")
        assert run["status"] == status, run
        return run

    def wait_for_runs(self, count, status="completed"):
        query = "SELECT id FROM runs WHERE status = :status ORDER BY seq"
        until(lambda: len(self.sql(query, status=status)) >= count, what=f"{count} {status} runs")
        return [run_id for (run_id,) in self.sql(query, status=status)]

    def processes(self, *names, having=""):
        """Whatever lives with this site's scratch HOME in its environment.

        `names` and `having`, a part of the command line, narrow that. Asking a process later would
        fail if it has just ended.
        """
        return [
            process
            for process in psutil.process_iter(["environ", "status", "name", "cmdline"])
            if (process.info["environ"] or {}).get("HOME") == str(self.folder)
            and process.info["status"] != psutil.STATUS_ZOMBIE
            and (not names or process.info["name"] in names)
            and having in " ".join(process.info["cmdline"] or [])
        ]

    def keepers(self):
        return self.processes(having=str(self.home / "run/records"))

    def kill_keepers(self):
        for keeper in self.keepers():
            with suppress(psutil.NoSuchProcess):
                keeper.kill()

    def log_of(self, run_id):
        """Each row as (type, step, content)."""
        (path,) = self.home.glob(f"workspaces/*/*/logs/{run_id}.jsonl")
        rows = [json.loads(line) for line in path.read_text().splitlines() if line]
        return [(row["type"], row.get("step"), row.get("content")) for row in rows]

    def close(self):
        if MEASURING:  # A killed process saves no record.
            for process in self.processes():
                with suppress(psutil.NoSuchProcess):
                    process.terminate()
            with suppress(AssertionError):
                until(lambda: not self.processes(), within=10)
        for process in self.processes():
            with suppress(psutil.NoSuchProcess):
                process.kill()
        assert not self.loop_report.exists(), self.loop_report.read_text()


class Daemon:
    def __init__(self, site, env):
        self.site = site
        self.log_path = site.folder / f"daemon-{uuid.uuid4()}.log"
        with self.log_path.open("w") as log:
            self.process = site.spawn("serve", env=env, stdout=log)
        self.http = httpx.Client(timeout=60, trust_env=False, verify=False)
        self.address("control")

    def events(self, name=None):
        """The log's lines, as dictionaries."""
        lines = self.log_path.read_text().split("\n")[:-1]
        events = [json.loads(line) for line in lines if line.startswith("{")]
        return [event for event in events if name in (None, event["event"])]

    def address(self, listener):
        def opened():
            assert self.process.poll() is None, self.log_path.read_text()
            return [e["address"] for e in self.events("listening") if e["listener"] == listener]

        return until(opened, what=f"the {listener} listener")[-1]

    def deliver(self, body=b"{}", delivery_id=None, *, source="orders", headers=None):
        body = body if isinstance(body, bytes) else json.dumps(body).encode()
        self._webhooks = getattr(self, "_webhooks", None) or self.address("webhooks")
        url = f"{self._webhooks}/webhooks/sources/{source}"
        return self.http.post(
            url, content=body, headers=signed(body, delivery_id) | (headers or {})
        )

    def stop(self, how=signal.SIGTERM):
        self.process.send_signal(how)
        self.http.close()
        return self.process.wait(60)

    def kill(self):
        self.stop(signal.SIGKILL)
