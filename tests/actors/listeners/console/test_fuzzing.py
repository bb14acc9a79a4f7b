"""Schemathesis, from the OpenAPI document. ARCHON_TEST_FUZZ=200 makes it the long form."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.console import Console

EXAMPLES = int(os.environ.get("ARCHON_TEST_FUZZ", 0))
CHECKS = (
    "not_a_server_error,status_code_conformance,content_type_conformance,"
    "response_schema_conformance"
)


@pytest.mark.timeout(3600 if EXAMPLES else 300)
@pytest.mark.parametrize("store", ["sqlite", "postgresql"] if EXAMPLES else ["sqlite"])
def test_no_request_is_a_server_error_or_leaves_the_document(site, store, request):
    if store == "postgresql":
        site.env["DATABASE_URL"] = request.getfixturevalue("postgres").new_database()
    site.archon("trigger", "set", "gate", "--run", "true", "--every", "300d", "--enable")
    console = Console(site)
    fired = console.admin.post("/api/triggers/gate/fire").json()["bindings"][0]["requestId"]
    known = {
        "id": [fired, *(console.paused()["id"] for _ in range(5))],
        "name": ["gate"],
        "cwd": str(site.project),
    }
    done = subprocess.run(
        [
            *(Path(sys.executable).with_name("schemathesis"), "run"),
            f"{console.url}/api/openapi.json",
            f"--header=Authorization: {console.admin.headers['authorization']}",
            f"--checks={CHECKS}",
            f"--phases={'coverage,fuzzing' if EXAMPLES else 'fuzzing'}",
            f"--max-examples={EXAMPLES or 4}",
            "--exclude-path=/api/stream/__dashboard__",  # It never ends.
            *("--seed=1", "--generation-database=none", "--suppress-health-check=all"),
            *("--no-shrink", "--warnings=off", "--request-timeout=60", "--continue-on-failure"),
        ],
        cwd=site.folder,
        env={
            "SCHEMATHESIS_HOOKS": str(Path(__file__).with_name("fuzzing_hooks.py")),
            "FUZZ_KNOWN": json.dumps(known),
        },
        capture_output=True,
        text=True,
    )
    print(done.stdout, done.stderr)
    assert {event["trace"] for event in console.daemon.events("request_crashed")} == set()
    assert done.returncode == 0
