"""No reader gets a secret: not by a command, a route, a notice, the journal or a backup."""

import json
import zipfile

from tests.support.console import RUNS, Console
from tests.support.notices import Pigeon, configure
from tests.support.site import HOST, until
from tests.support.triggers import define, status

TOKEN, PASSWORD, IN_FILE = "leak-0123456789abcdef", "leak 'me' $too", "leak-from-a-file"
JOB = """set -x
echo "$API_TOKEN" | tee "$ARTIFACTS_DIR/note.txt"
printf '\\0%s' "$API_TOKEN" > "$ARTIFACTS_DIR/bin"
: "$NAS_PASSWORD" "$(cat hook.key)"; set +x
for n in $(seq 300); do echo "warning $n" >&2; done; echo "NAS refused $NAS_PASSWORD"; exit 3"""


def test_a_failed_job_shows_its_last_line_and_no_secret(site):
    site.archon("init", "--host", HOST)
    pigeon = Pigeon(site.folder)
    site.archon("plugin", "add", pigeon.executable)
    configure(site, "pigeon:loft", variables={"API_TOKEN": TOKEN, **pigeon.variables})
    site.write("job.env", f'NAS_PASSWORD="{PASSWORD}"\n')
    key = site.write("hook.key", IN_FILE)
    site.archon(
        "trigger", "set", "hook", "--run", "true", "--auth", "github", "--credential-file", key
    )
    define(site, "job", "--every", "1d", "--env-file", "job.env", run=JOB)
    define(site, "poll", "--every", "1h", "--command", 'echo "bad $API_TOKEN"; exit 1')
    console = Console(site)
    define(site, "feed", "--every", "1h", "--url", f"{console.url}/api/me?token={TOKEN}-2")
    reader = console.with_token("reader", "--read-only")

    def notices():
        """All that the plugin heard but its own start, where it notes its environment."""
        return "".join(
            line for line in pigeon.log.read_text().split("\n") if "chat/start" not in line
        )

    fired = site.archon("trigger", "fire", "job", "--follow", check=False)
    ((run_id, receipt_id),) = site.sql("SELECT id, receipt_id FROM runs")
    assert fired.returncode == 1
    assert "+ : '${NAS_PASSWORD}' ${HOOK_KEY}\n" in fired.stdout
    until(lambda: "NAS refused ${NAS_PASSWORD}" in notices(), what="the notice")
    assert "bad ${API_TOKEN}" in until(lambda: status(site, "poll")["lastError"])
    until(lambda: status(site, "feed")["lastError"])

    note, binary = (f"/api/artifacts/{run_id}/{name}" for name in ("note.txt", "bin"))
    assert reader.get(note).text == "${API_TOKEN}\n"
    assert (reader.get(binary).status_code, console.admin.get(binary).text) == (403, f"\0{TOKEN}")
    paths = [RUNS, f"{RUNS}/{run_id}", f"/api/runs/{run_id}/log", f"/api/runs/{run_id}/transcript"]
    paths += ["/api/triggers", "/api/triggers/job/logs", "/api/triggers/feed", "/api/alerts"]
    paths += [f"/api/receipts/{receipt_id}", "/api/health", "/metrics", "/", f"/runs/{run_id}"]
    seen = {path: reader.get(path).raise_for_status().text for path in paths}
    call = {"name": "get_run", "arguments": {"id": run_id}}
    message = {"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": call}
    accept = {"accept": "application/json, text/event-stream"}
    seen["mcp"] = reader.post("/mcp", json=message, headers=accept).text
    assert "NAS refused" in seen["mcp"] and "NAS refused" in seen["/api/triggers/job/logs"]
    seen["fire"], seen["doctor"] = (
        fired.stdout + fired.stderr,
        site.archon("doctor", check=False).stdout,
    )
    seen["notices"], seen["daemon"] = notices(), console.daemon.log_path.read_text()
    site.archon("backup", site.folder / "backup.zip")
    with zipfile.ZipFile(site.folder / "backup.zip") as backup:
        (journal,) = (name for name in backup.namelist() if name.endswith(".db"))
        seen["journal"] = backup.read(journal).decode(errors="replace")
    assert [where for where, text in seen.items() if "leak" in text] == []

    # An input is stored exactly, and so is a command into which the operator's shell put a value.
    typed = f'test "$INPUTS_KEY" = {TOKEN}'
    given = define(site, "given", "--every", "1d", "--input", f"key={TOKEN}", run=typed)
    assert "it holds the value of API_TOKEN" in given["warnings"][0]
    fired = console.admin.post("/api/triggers/given/fire", json={"inputs": {"more": [TOKEN]}})
    run_id = fired.json()["bindings"][0]["requestId"]
    site.wait_for(run_id, "completed")
    for path in (RUNS, f"{RUNS}/{run_id}", f"/api/receipts/{run_id}"):
        assert TOKEN in console.admin.get(path).text
        assert "leak" not in reader.get(path).raise_for_status().text, path
    for path in (f"/api/runs/{run_id}/graph", f"/runs/{run_id}", f"/receipts/{run_id}"):
        assert "leak" not in reader.get(path).raise_for_status().text, path


def test_an_output_stays_masked_and_exact_though_its_secret_goes_before_a_takeover(site):
    get = 'echo "$API_TOKEN"; touch begun; until [ -e go ]; do sleep 0.02; done'
    use = {"id": "use", "bash": "echo $get.output | tee used", "depends_on": ["get"]}
    site.workflow("job", "nodes: " + json.dumps([{"id": "get", "bash": get}, use]))
    configure(site, variables={"API_TOKEN": TOKEN})
    daemon = site.serve()
    run_id = site.fire("job")["requestId"]
    until((site.project / "begun").exists)
    daemon.kill()
    configure(site, variables={})
    daemon = site.serve()
    until(lambda: daemon.events("run_taken_over"))
    site.write("go", "")
    site.wait_for(run_id, "completed")
    assert (site.project / "used").read_text() == f"{TOKEN}\n"
    assert site.sql("SELECT output FROM steps") == [("${API_TOKEN}",)] * 2
    assert site.archon("logs", run_id).stdout == "${API_TOKEN}\n" * 2
