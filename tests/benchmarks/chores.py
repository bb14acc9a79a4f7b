"""Everything else that a user waits for, at the usual size and at ten times that."""

import json

from tests.benchmarks import history, peers
from tests.benchmarks.foreground import chain
from tests.benchmarks.measuring import medians_ms, quietly, report, scratch, seconds
from tests.support.site import ARCHON


def command(site, *args, times=3):
    return medians_ms(quietly([ARCHON, *args], site.project, site.env), times=times)[0]


def in_a_repository(*flags):
    def measure(site, files):
        for n in range(files):
            site.write(f"src/{n % 100}/{n}.txt", f"{n}\n")
        chain(site, 1)
        peers.as_repository(site)
        return command(site, "workflow", "run", "chain1", *flags, times=1)

    return measure


def validate(site, workflows):
    for n in range(workflows):
        site.workflow(
            f"w{n}", "nodes:\n" + "".join(f"  - {{id: n{i}, bash: echo {i}}}\n" for i in range(10))
        )
    return command(site, "validate", "workflows")


def logs(site, megabytes):
    chain(site, 1)
    site.archon("workflow", "run", "chain1")
    run = site.json("workflow", "get", site.wait_for_runs(1)[0])
    row = {"type": "stdout", "workflow_id": run["id"], "ts": run["started_at"], "content": "x" * 80}
    line = json.dumps(row) + "\n"
    site.write(run["transcript_path"], line * (megabytes * 10**6 // len(line)))
    return command(site, "workflow", "logs", run["id"], "--format", "text", times=1)


def prune(site, runs):
    history.fill(site, runs=runs)
    site.write(site.home / "triggers.toml", "[retention]\nkeep_runs = 10\n")
    return 1000 * seconds(lambda: site.archon("prune"))


def backup(site, runs):
    history.fill(site, runs=runs)
    return 1000 * seconds(lambda: site.archon("backup", site.folder / "backup.tar.gz"))


def mcp(site, runs):
    history.fill(site, runs=runs)
    daemon = site.serve()
    token = site.json("token", "create", "benchmark", "--read-only")["secret"]
    headers = {"authorization": f"Bearer {token}", "accept": "application/json, text/event-stream"}
    call = {
        "jsonrpc": "2.0",
        "id": 1,
        "method": "tools/call",
        "params": {"name": "list_runs", "arguments": {}},
    }
    url = f"{daemon.address('console')}/mcp"

    def ask():
        assert "completed" in daemon.http.post(url, json=call, headers=headers).text

    return medians_ms(ask)[0]


CHORES = [
    ("a run in place, in a repository of {:,} files", in_a_repository("--no-worktree"), 2000),
    ("a run in a new worktree of {:,} files", in_a_repository(), 2000),
    ("validate {:,} workflows", validate, 50),
    ("logs of {:,} MB, as text", logs, 6),
    ("prune {:,} runs", prune, 5000),
    ("back up {:,} runs", backup, 10_000),
    ("an MCP call, with {:,} runs", mcp, 10_000),
]


def main():
    for what, measure, usual in CHORES:
        took = []
        for size in (usual, 10 * usual):
            with scratch() as site:
                took.append(measure(site, size))
        report(what.format(10 * usual), took[1], "ms", "a tenth of that", took[0], "<= 10")
