"""Has a release write the stored sites: `python -m tests.journal.release.record ITS_ARCHON`."""

import json
import os
import subprocess
import sys
import tarfile
import textwrap
from contextlib import closing

from tests.journal.release import DUMP, FOLDER, archive_of, empty_site
from tests.support.postgres import Server
from tests.support.site import HOST, SECRET, until
from tests.support.triggers import Sender

ASK = "{id: ask, approval: {message: Proceed, capture_response: true}}"
PRODUCE = """
    - id: produce
      bash: echo kept > "$ARTIFACTS_DIR/report.txt"; echo 7 > "$STATE_DIR/count"; seq 20000
"""
WORKFLOWS = {
    "produces": PRODUCE,
    "reads": PRODUCE
    + """
    - {id: ask, depends_on: [produce], approval: {message: Proceed}}
    - id: read
      depends_on: [ask]
      bash: echo $(cat "$ARTIFACTS_DIR/report.txt" "$STATE_DIR/count"; wc -l <<< $produce.output)
    """,
    "breaks": """
    - {id: first, bash: echo once >> first-of-breaks; echo early}
    - {id: second, depends_on: [first], bash: test -e ~/mended && echo $first.output $INPUTS.word}
    """,
    "gate": f"""
    - {ASK}
    - {{id: say, depends_on: [ask], bash: echo $INPUTS.word $ask.output}}
    """,
    "event": """
    - {id: hear, wait: {event: shipped, deadline_ms: 3000000000000}}
    - {id: say, depends_on: [hear], bash: echo $hear.output.payload.parcel}
    """,
    "rounds": """
    - id: group
      loop_group:
        max_iterations: 3
        until_bash: test $count.output = xx
        nodes:
          - {id: count, bash: echo $LOOP_PREV.count.output"x" | tee -a rounds}
          - {id: ask, depends_on: [count], approval: {message: Another}}
    - {id: say, depends_on: [group], bash: echo $(cat rounds)}
    """,
    "fan-out": """
    - {id: list, bash: 'echo ''["left", "right"]'''}
    - {id: each, depends_on: [list], workflow: gate, fan_out: {items: $list.output, as: word}}
    """,
    "parent": """
    - {id: child, workflow: gate, with: {word: child}}
    """,
}
TIMER = """
    - {id: soak, wait: {duration_ms: 30000}}
    - {id: say, depends_on: [soak], bash: echo $soak.output.status}
"""
STOPPED = """
    - id: first
      bash: echo once >> first-of-stopped; until test -e ~/stopping; do sleep 0.1; done
    - {id: second, depends_on: [first], bash: cat first-of-stopped}
"""
WORKTREE = """
    - {id: edit, bash: echo edited > notes.txt}
    - {id: ask, depends_on: [edit], approval: {message: Proceed}}
    - {id: look, depends_on: [ask], bash: git status --short && cat notes.txt}
"""

TRIGGERS = f"""
    host = "{HOST}"
    path = "/usr/local/bin:/usr/bin:/bin"
    webhook = {{ enable = true }}

    [[bindings]]
    name = "note"
    cwd = "~/project"
    run = 'echo "$INPUTS_WORD" >> ran'
    overlap = "queue"

    [[bindings]]
    name = "slow"
    cwd = "~/inbox"
    run = 'echo started >> ~/slow; test -e ~/mended || sleep 600'
    overlap = "queue"

    [[bindings]]
    name = "deploy"
    cwd = "~/repository"
    workflow = "deploy"
    inputs = {{ word = "deployed" }}

    [[bindings]]
    name = "event"
    cwd = "~/project"
    workflow = "event"

    [[bindings]]
    name = "timer"
    cwd = "~/project"
    workflow = "timer"

    [[bindings]]
    name = "stopped"
    cwd = "~/project"
    workflow = "stopped"

    [[bindings]]
    name = "breaks"
    cwd = "~/project"
    workflow = "breaks"
    inputs = {{ word = "late" }}

    [[triggers]]
    name = "poll"
    binding = "note"
    type = "poll"
    enabled = true
    every = "1s"
    command = "cat ~/items.json"
    items = ""
    id = "/id"
    first_look = "fire"
    inputs = {{ word = "/id" }}

    [[triggers]]
    name = "watch"
    binding = "note"
    type = "watch"
    enabled = true
    path = "~/inbox"
    debounce = "100ms"
    inputs = {{ word = "/paths" }}

    [[triggers]]
    name = "hook"
    binding = "note"
    type = "webhook"
    enabled = true
    auth = "github"
    credential = {{ type = "env", name = "HOOK_KEY" }}
    inputs = {{ word = "/word" }}
""" + "".join(
    f"""
    [[triggers]]
    name = "{name}"
    binding = "{name}"
    type = "schedule"
    enabled = true
    every = "3650d"
    """
    for name in ("slow", "deploy", "event", "timer", "stopped", "breaks")
)


def drop_file(site, name):
    """Put a file in the watched folder, with a time that an archive keeps exactly."""
    path = site.write(site.folder / name, "")
    os.utime(path, (1_700_000_000, 1_700_000_000))
    path.rename(site.folder / "inbox" / name)


def set_up(site):
    def workflow(name, nodes, head=""):
        inputs = "inputs: {word: {default: none}}"
        text = f"name: {name}\ndescription: A test.\n{inputs}\n{head}nodes:{textwrap.dedent(nodes)}"
        site.write(site.home / f"workflows/{name}.yaml", text)

    for name, nodes in (WORKFLOWS | {"timer": TIMER, "stopped": STOPPED}).items():
        workflow(name, nodes, "mutates_checkout: false\n")
    workflow("deploy", WORKFLOWS["gate"])
    workflow("worktree", WORKTREE)
    site.write(site.home / "triggers.toml", TRIGGERS)
    site.write(site.home / ".env", f"HOOK_KEY={SECRET}\n")
    # Its plugin is not installed, so all that the route is owed stays unsent.
    site.write(site.home / "config.yaml", "attentionNotices: [{platform: pigeon, destination: a}]")
    site.write(site.folder / "items.json", '[{"id": "old-item"}]')
    (site.folder / "inbox").mkdir()
    author = ("-c", "user.name=Tester", "-c", "user.email=tester@example.com")
    for command in (
        ("init", "--template=", "--initial-branch=main", "repository"),
        ("-C", "repository", *author, "commit", "--allow-empty", "--message=First"),
    ):
        subprocess.run(["git", *command, "--quiet"], cwd=site.folder, env=site.env, check=True)


def make_history(site, daemon):
    """Gives the id of each run or request, by name."""

    def run(name, *options):
        site.archon("workflow", "run", name, *options)
        return site.sql("SELECT id FROM runs WHERE parent_id IS NULL ORDER BY seq DESC")[0][0]

    def fire(name, status=None):
        request = site.json("trigger", "fire", name)["bindings"][0]["disposition"]["requestId"]
        return site.wait_for(request, status)["id"] if status else request

    until(lambda: site.sql("SELECT 1 FROM routes"))
    until(lambda: site.sql("SELECT 1 FROM triggers WHERE source LIKE '%watch' AND seen <> ''"))
    drop_file(site, "old-file")
    assert Sender(daemon).post("hook", {"word": "old-delivery"}, "known").status_code == 202
    site.wait_for_runs(3)

    ids = {name: run(name) for name in WORKFLOWS if name not in ("breaks", "event")}
    ids["worktree"] = run("worktree", "--cwd", site.folder / "repository")
    site.archon("workflow", "approve", ids["rounds"])
    until(lambda: (site.project / "rounds").read_text() == "x\nxx\n")
    site.wait_for(ids["rounds"], "paused")
    ids["breaks"], ids["event"] = fire("breaks", "failed"), fire("event", "paused")
    ids["deploy"], ids["behind-checkout"] = fire("deploy", "paused"), fire("deploy")
    ids["killed"], ids["behind-slot"] = fire("slow", "running"), fire("slow")
    ids["timer"], ids["stopped"] = fire("timer", "paused"), fire("stopped", "running")
    until((site.folder / "slow").exists)
    until((site.project / "first-of-stopped").exists)

    # The daemon now waits for its steps. One ends in time, and the other will be killed with it.
    daemon.process.terminate()
    until(lambda: daemon.events("daemon_stopping"))
    (site.folder / "stopping").touch()
    site.wait_for(ids["stopped"], "paused")
    return ids


def record(site):
    set_up(site)
    daemon = site.serve()
    facts = {"ids": make_history(site, daemon)}
    member = site.json("user", "add", "member")["id"]
    site.archon("user", "link", member, "slack:U1")
    facts["token"] = site.json("token", "create", "script")["secret"]
    facts["printed"] = [
        (command, site.json(*command))
        for command in (
            ("workflow", "runs", "--all", "--limit", "100"),
            ("workflow", "get", facts["ids"]["produces"], "--verbose"),
            ("workflow", "get", facts["ids"]["rounds"], "--verbose"),
            ("trigger", "list", "--limit", "100"),
            ("user", "list"),
            ("token", "list"),
        )
    ]
    site.archon("backup", site.folder / "backup.zip")
    daemon.kill()
    site.close()
    daemon.log_path.unlink()
    site.write(site.folder / "facts.json", json.dumps(facts))


def anonymous(member):
    member.uid = member.gid = 0
    member.uname = member.gname = ""
    member.mtime = int(member.mtime)
    return member


def dump(url):
    """Plain SQL, without the lines that only `psql` understands."""
    command = ["pg_dump", "--inserts", "--no-owner", url]
    lines = subprocess.check_output(command, text=True).splitlines(keepends=True)
    return "".join(line for line in lines if not line.startswith(("\\restrict", "\\unrestrict")))


if __name__ == "__main__":
    with closing(Server()) as server:
        for url in (None, server.new_database()):
            with empty_site(url, sys.argv[1]) as site:
                record(site)
                if url:
                    DUMP.write_text(dump(url))
                with tarfile.open(archive_of(url), "w:xz") as archive:
                    for path in sorted(FOLDER.iterdir()):
                        archive.add(path, path.name, filter=anonymous)
