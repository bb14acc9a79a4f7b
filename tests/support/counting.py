"""A step that runs until it is told to end, and whose log shows whether any of it was lost."""

import json

COUNT = (
    'echo started >> "$WORKFLOW_ID.starts"; n=0; exec 3<> <(:); '
    'until [ -e "$WORKFLOW_ID.go" ]; do n=$((n + 1)); echo "line $n"; '
    "read -t 0.2 -u 3 || true; done; "
    'echo "$n" > "$WORKFLOW_ID.lines"'
)
"""Its files are in the folder that it runs in, and are named after its run.

It waits on a silent pipe, since starting `sleep` so often would keep an emulated machine busy.
"""


def assert_ran_once_with_whole_log(read, run_id, log):
    """`read` gives a file of the step's folder, and `log` is what `workflow logs` printed."""
    assert read(f"{run_id}.starts") == "started\n"
    rows = [json.loads(line) for line in log.splitlines()]
    printed = "".join(row["content"] for row in rows if row["type"] == "stdout")
    count = int(read(f"{run_id}.lines"))
    assert printed.splitlines() == [f"line {n}" for n in range(1, count + 1)]
