"""What the daemon, the keeper and short commands load. tests/benchmarks measures the cost."""

import signal

import httpx
import pytest

from tests.support.site import until

CONSOLE = {"asyncio", "click", "flask", "jinja2", "quart", "werkzeug"}
NOT_IN_A_DAEMON = {"cryptography", "difflib", "httpx", "jsonschema", "mcp", "plistlib", "psycopg"}
UNUSED_FEATURES = {"apprise", "archond.triggers.missed", "gzip"}
NOT_IN_A_KEEPER = {"apsw", "asyncclick", "hashlib", "logging", "ssl", "trio", "yaml"}

LIST_MODULES = """
import os, signal, sys

def list_modules(*_):
    with open(f"{os.environ['HOME']}/listing", "w") as file:
        print(*sys.modules, file=file)
    os.rename(file.name, f"{os.environ['HOME']}/modules")

signal.signal(signal.SIGUSR1, list_modules)
"""


@pytest.fixture(autouse=True)
def without_coverage(site):
    site.env.pop("COVERAGE_PROCESS_CONFIG", None)  # It has imports of its own.


def modules_of(site, process):
    listing = site.folder / "modules"
    listing.unlink(missing_ok=True)
    process.send_signal(signal.SIGUSR1)
    until(listing.exists)
    return set(listing.read_text().split())


def serve_with(site, code):
    return site.serve(env={"PYTHONPATH": str(site.write("probe/sitecustomize.py", code).parent)})


def test_heavy_libraries_wait_until_they_are_needed(site):
    site.workflow("noop", "nodes: [{id: a, bash: ':'}]")
    site.source(site.binding("noop"))
    daemon = serve_with(site, LIST_MODULES)
    console = httpx.Client(base_url=daemon.address("console"), trust_env=False)
    daemon.deliver().raise_for_status()
    site.fire("noop")
    site.wait_for_runs(2)
    for command in ("status", "trigger status", "workflow runs"):
        site.archon(*command.split())
    probed = console.get("/health")
    assert probed.json() == {"status": "ok"}
    assert console.head("/health").status_code == 200

    assert modules_of(site, daemon.process) & (CONSOLE | NOT_IN_A_DAEMON | UNUSED_FEATURES) == set()
    in_keeper = modules_of(site, *site.keepers())
    assert in_keeper & (CONSOLE | NOT_IN_A_DAEMON | NOT_IN_A_KEEPER) == set()
    assert "archond.keeper.stopping" in in_keeper

    from_the_app = console.get("/health", headers={"Authorization": "Basic eDp5"})
    assert modules_of(site, daemon.process) >= CONSOLE
    del from_the_app.headers["date"], probed.headers["date"]
    assert (from_the_app.headers, from_the_app.text) == (probed.headers, probed.text)


def test_a_console_that_cannot_load_says_so_and_harms_nothing_else(site):
    daemon = serve_with(site, "import sys; sys.modules['quart'] = None")
    console = httpx.Client(base_url=daemon.address("console"), trust_env=False)
    refusal = console.get("/")
    assert (refusal.status_code, "archon restart" in refusal.json()["hint"]) == (503, True)
    assert daemon.events("console_not_loaded")
    assert console.get("/health").is_success
    assert "stays as it is" in site.fails("restart")
    site.archon("stop")


def test_commands_that_only_read_load_nothing_that_changes_runs(site):
    site.workflow("noop", "nodes: [{id: a, bash: ':'}]")
    site.archon("workflow", "run", "noop")
    unwanted = {"archond.journal.runs", "hashlib", "logging", "trio", "yaml"}
    for command in ("workflow runs --json", "trigger list", "status"):
        done = site.archon(*command.split(), check=False, env={"PYTHONPROFILEIMPORTTIME": "1"})
        loaded = {line.rpartition("| ")[2].strip() for line in done.stderr.splitlines()}
        assert "archond.journal.listing" in loaded
        assert loaded & unwanted == set(), command
