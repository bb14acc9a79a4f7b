"""A large input reaches its steps whole, is stored once, and costs little memory on the way."""

import hashlib
import json
import re
import sys
from pathlib import Path

import pytest

from tests.journal import release
from tests.operations.admin.test_retention import retain
from tests.support.site import HOST, until
from tests.support.triggers import Sender, define_hook, ran

DIGEST = 'sha256sum < "$INPUTS_N_FILE" | cut -c -64 >> ran'
TEXT = 'é😀"\n' * 200_000


def stored_bytes(site, column, table):
    return site.sql(f"SELECT coalesce(sum(octet_length({column})), 0) FROM {table}")[0][0]


def test_it_is_stored_once_shown_short_in_lists_and_pruned_with_its_last_user(any_site):
    site = any_site
    site.env["ARCHON_TRIGGER_HOST"] = HOST
    define_hook(site, "hook", "--map", "n=/n", run=DIGEST)
    sender = Sender(site.serve())
    first = sender.post("hook", {"n": TEXT}).json()["job"]
    assert site.wait_for(first, "completed")["metadata"]["inputs"] == {"n": TEXT}
    site.archon("trigger", "replay", first)
    site.wait_for_runs(2)
    assert ran(site) == [hashlib.sha256(TEXT.encode()).hexdigest()] * 2

    assert stored_bytes(site, "json", "large_inputs") == len(json.dumps(TEXT))
    for column, table in (("plan", "runs"), ("plan", "requests"), ("event_inputs", "requests")):
        assert stored_bytes(site, column, table) < 10_000
    for run in site.json("workflow", "runs", "--all")["runs"]:
        assert run["metadata"]["inputs"]["n"].startswith(f"{TEXT[:200]}… [a value of")

    retain(site, "keep_runs = 1")
    site.archon("prune")
    assert site.status_of(first) is None and stored_bytes(site, "json", "large_inputs")
    retain(site, "keep_runs = 0")
    site.archon("prune")
    until(lambda: not stored_bytes(site, "json", "large_inputs"))


def test_a_run_by_hand_and_its_child_get_it_whole_after_a_pause(site):
    site.workflow("child", "nodes: [{id: count, bash: printf %s $INPUTS.n | wc -c}]")
    site.workflow(
        "parent",
        """
        nodes:
          - {id: ask, approval: {message: Proceed}}
          - {id: child, depends_on: [ask], workflow: child, with: {n: $INPUTS.n}}
        """,
    )
    site.archon("workflow", "run", "parent", "--input", "n=" + "x" * 100_000)
    site.archon("workflow", "approve", site.wait_for_runs(1, "paused")[0])
    assert site.sql("SELECT trim(result) FROM runs") == [("100000",)] * 2
    assert stored_bytes(site, "json", "large_inputs") == 100_002


@pytest.mark.parametrize("store_kind", ["sqlite", "postgresql"])
def test_the_upgrade_moves_it_out_of_old_rows(request, store_kind):
    word = "w" * 20_000
    url = store_kind == "postgresql" and request.getfixturevalue("postgres").new_database()
    with release.stored_site(url) as site:
        for table, column in (("runs", "plan"), ("requests", "plan")):
            grown = f"""replace({column}, '"word":"late"', '"word":"{word}"')"""
            site.sql(f"UPDATE {table} SET {column} = {grown} RETURNING id")
        (site.folder / "mended").touch()
        run_id = site.facts["ids"]["breaks"]
        site.archon("workflow", "resume", run_id)
        ((result, plan),) = site.sql("SELECT result, plan FROM runs WHERE id = :id", id=run_id)
        assert result == f"early {word}" and word not in plan
        assert word not in str(site.sql("SELECT plan FROM requests"))
        assert stored_bytes(site, "json", "large_inputs") == len(word) + 2


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
@pytest.mark.parametrize(
    ("start", "repeated", "end", "is_long"),
    [("[", "0,", "0]", False), ('["😀', "x", '"]', True), ("[[", '"a",', "0]]", True)],
    ids=["small value", "long text", "long list"],
)
def test_a_delivery_peaks_at_four_times_its_size(site, start, repeated, end, is_long):
    """Each has a daemon to itself, or it could overlap with the end of the one before."""
    define_hook(site, "hook", "--map", "n=/0", run='test -z "$INPUTS_N_FILE" || echo long >> ran')
    daemon = site.serve()
    sender, size = Sender(daemon), 12 * 2**20

    def peak_after(body):
        run_id = sender.post("hook", body).json()["job"]
        until(lambda: site.status_of(run_id) == "completed")
        status = Path(f"/proc/{daemon.process.pid}/status").read_text()
        return int(re.search(r"VmHWM:\s+(\d+)", status)[1]) * 1024

    before = peak_after(["x" * 2**20])
    body = (start + repeated * (size // len(repeated)) + end).encode()
    assert peak_after(body) - before < 4 * size
    assert ran(site) == ["long"] * (1 + is_long)
