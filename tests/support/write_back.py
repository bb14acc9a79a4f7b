"""A run in a container that stands at its write-back question."""

import json

EDITS = "sed -i s/two/2/ notes.txt; rm stale.tmp; mkdir june; echo '<b>new</b>' > june/summary.md"


def ask_write_back(site, script=EDITS, *, meanwhile=None):
    """Give its id. `meanwhile` is written to notes.txt during the run, which makes a conflict."""
    site.write("notes.txt", "one\ntwo\nthree\n")
    site.write("stale.tmp", "old\n")
    nodes = [{"id": "edit", "bash": script}]
    site.workflow("tidy", f"nodes: {json.dumps(nodes)}")
    site.archon("workflow", "run", "tidy", "--container")
    ((run_id,),) = site.sql("SELECT id FROM runs ORDER BY seq DESC LIMIT 1")
    if meanwhile:
        site.write("notes.txt", meanwhile)
        site.archon("workflow", "approve", run_id)
    return run_id
