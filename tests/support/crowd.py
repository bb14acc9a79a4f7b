"""A console with something of every kind to show, in long names and several scripts."""

import json

from tests.support.console import RUNS

WORDY = "部署到生产环境 نشر الإصدار 🚀 <b>" + "w" * 90
REGIONS = ["eu-west", "eu-north", "us-east", "us-west", "ap-south"]


def _define(site, name, *nodes, **keys):
    workflow = {"name": name, "description": f"Looks after {name}.", "mutates_checkout": False}
    text = json.dumps(workflow | keys | {"nodes": nodes}, ensure_ascii=False)
    site.write(f".archon/workflows/{name}.yaml", text)


def crowd(console):
    """Gives the ids of its runs, by name."""
    site = console.site
    commits = "\n".join(f"{n:07x} Mend part {n} of the site" for n in range(40))
    deploys = [f"deploy-to-region-{region}" for region in REGIONS]
    _define(
        site,
        "release",
        {"id": "build", "bash": "echo built"},
        {"id": "ask", "depends_on": ["build"], "approval": {"message": f"{commits}\nShip it?"}},
        *({"id": name, "depends_on": ["ask"], "bash": "true"} for name in deploys[:-1]),
        {"id": deploys[-1], "depends_on": ["ask"], "bash": "seq 300 >&2; echo No space >&2; false"},
        {"id": "announce", "depends_on": deploys, "bash": "true"},
        inputs={"ref": {"default": "refs/heads/main"}, "note": {"default": WORDY}},
    )
    options = [{"id": "canary"}, {"id": "all", "label": WORDY}]
    choice = {"attention": "Which rings?", "form": "multi_select", "options": options}
    _define(site, "rings", {"id": "pick", "wait": choice | {"labels": {"team": "ops"}}})
    _define(site, "region", {"id": "ask", "approval": {"message": "Restart it?"}})
    items = {"items": "$list.output"}
    _define(
        site,
        "restart-regions",
        {"id": "list", "bash": f"echo '{json.dumps(REGIONS[:2])}'"},
        {"id": "each", "depends_on": ["list"], "workflow": "region", "fan_out": items},
    )
    runs = {name: console.start(name) for name in ("release", "rings", "restart-regions")}
    runs["failed"] = console.start("release")
    for run_id in runs.values():
        console.wait_for(run_id, "paused")
    console.admin.post(f"{RUNS}/{runs['failed']}/approve", json={"comment": WORDY})
    console.wait_for(runs["failed"], "failed")

    binding = {"cwd": str(site.project), "run": "echo NAS is not mounted; exit 3"}
    nightly = {"settings": {"type": "schedule", "every": "1d"}, "binding": binding}
    console.admin.put("/api/triggers/nightly-backup", json=nightly).raise_for_status()
    console.admin.post("/api/triggers/nightly-backup/enable").raise_for_status()
    poll = {"type": "poll", "every": "1d", "command": "echo '[{\"id\": 1}]'", "enabled": True}
    feed = {"settings": poll | {"items": "", "id": "/id"}, "binding": binding}
    console.admin.put("/api/triggers/feed", json=feed).raise_for_status()
    receipt = console.admin.post("/api/triggers/nightly-backup/fire").raise_for_status().json()
    runs["triggered"] = receipt["bindings"][0]["requestId"]
    console.wait_for(runs["triggered"], "failed")
    return runs
