"""Everything else that a user waits for, at the usual size and at ten times that."""

import json

from tests.benchmarks import history, peers
from tests.benchmarks.foreground import chain
from tests.benchmarks.measuring import command, medians_ms, report, scratch, seconds
from tests.benchmarks.upkeep import prune_ms


def took_ms(site, *args, times=3):
    return medians_ms(command(site, *args), times=times)[0]


def in_a_repository(*flags):
    def measure(site, files):
        for n in range(files):
            site.write(f"src/{n % 100}/{n}.txt", f"{n}\n")
        chain(site, 1)
        peers.as_repository(site)
        return took_ms(site, "workflow", "run", "chain1", *flags, times=1)

    return measure


def validate(site, workflows):
    for n in range(workflows):
        site.workflow(
            f"w{n}", "nodes:\n" + "".join(f"  - {{id: n{i}, bash: echo {i}}}\n" for i in range(10))
        )
    return took_ms(site, "validate", "workflows")


def logs(site, megabytes):
    chain(site, 1)
    site.archon("workflow", "run", "chain1")
    run = site.json("workflow", "get", site.wait_for_runs(1)[0])
    row = {"type": "stdout", "workflow_id": run["id"], "ts": run["started_at"], "content": "x" * 80}
    line = json.dumps(row) + "\n"
    site.write(run["transcript_path"], line * (megabytes * 10**6 // len(line)))
    return took_ms(site, "workflow", "logs", run["id"], "--format", "text", times=1)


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
    ("prune {:,} runs", prune_ms, 5000),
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
