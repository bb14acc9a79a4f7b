"""What the proofs share: steps that are their own witnesses, a sender, and the invariants."""

import http.client
import json
import queue
import random
import threading
import time
from collections import Counter, defaultdict
from contextlib import suppress
from itertools import pairwise

from archond.journal.admission import CRASH_TRIES
from tests.support.programs import need
from tests.support.site import SECRET, signed, until

STEPS = ("first", "second")

# A step holds one of its resource's lock files for as long as any of its processes lives, so the
# kernel says whether capacity held. One that outlives its keeper stays, for recovery to find.
_STEP = """
say() { echo "$1 $INPUTS_SIGNAL $WORKFLOW_ID $INPUTS_RESOURCE STEP" >> "$INPUTS_WITNESS/log"; }
say start
echo "before $INPUTS_SIGNAL"
for ((slot = 0; slot < $INPUTS_CAPACITY; slot++)); do
  exec 9> "$INPUTS_WITNESS/$INPUTS_RESOURCE.$slot"
  flock -n 9 && break
done
[ "$slot" -lt "$INPUTS_CAPACITY" ] || say crowded
sleep "$INPUTS_SECONDS"
kill -0 "$PPID" 2> /dev/null || sleep 3000
echo "after $INPUTS_SIGNAL"
say end
"""


def report(title, **figures):
    print(f"\n{title}: " + ", ".join(f"{n.replace('_', ' ')} {v}" for n, v in figures.items()))


class Witness:
    """A log that the steps write themselves, and that archond knows nothing of."""

    def __init__(self, folder):
        need("flock")
        self.folder = folder
        self.capacities = {}
        folder.mkdir()
        (folder / "log").touch()

    def workflow(self, site, *between):
        """Write the workflow `witnessed`, with any other nodes between its two steps."""
        first, second = ({"id": name, "bash": _STEP.replace("STEP", name)} for name in STEPS)
        nodes = [first, *between, second]
        for earlier, node in pairwise(nodes):
            node["depends_on"] = [earlier["id"]]
        inputs = {name: {} for name in ("signal", "resource", "capacity", "witness", "seconds")}
        body = f"mutates_checkout: false\ninputs: {json.dumps(inputs)}\nnodes: {json.dumps(nodes)}"
        site.workflow("witnessed", body)

    def binding(self, site, resource, capacity=1, *, seconds=0.02, **keys):
        self.capacities[resource] = capacity
        inputs = {"resource": resource, "capacity": capacity, "seconds": seconds}
        inputs["witness"] = str(self.folder)
        return site.binding(
            "witnessed", inputs=inputs, resource=resource, capacity=capacity, **keys
        )

    def records(self):
        """Each is (what, signal, run id, resource, step), in the order in which they happened."""
        return [tuple(line.split()) for line in (self.folder / "log").read_text().splitlines()]


def add_sources(site, bindings):
    """One Standard Webhooks source for each binding, by its name."""
    sources = [
        {
            "sourceInstanceId": name,
            "module": "standard-webhooks",
            "config": {
                "version": 1,
                "signingSecretEnv": "ORDER_SIGNING_SECRET",
                "bindings": [{"inputMapping": {"signal": "/signal"}} | binding],
            },
        }
        for name, binding in bindings.items()
    ]
    path = site.write(site.folder / "sources.json", json.dumps({"version": 1, "sources": sources}))
    site.env |= {"ARCHON_WEBHOOK_SOURCES": str(path), "ORDER_SIGNING_SECRET": SECRET}


def deliver(address, source, signal):
    """The status of one attempt, or None if no answer came."""
    body = json.dumps({"signal": signal}).encode()
    connection = http.client.HTTPConnection(address.removeprefix("http://"), timeout=60)
    try:
        connection.request("POST", f"/webhooks/sources/{source}", body, signed(body, signal))
        return connection.getresponse().status
    except (OSError, http.client.HTTPException):
        return None
    finally:
        connection.close()


class Sender:
    """Sends each signal until it is acknowledged, to any of `addresses`, and a few once more."""

    def __init__(self, chance, sources, *, threads=3):
        self.addresses = []
        self.acknowledged = []
        self.answers = Counter()
        self._chance, self._sources = chance, sources
        self._offered = 0
        self._signals = queue.Queue()
        self._closed = False
        for _ in range(threads):
            own = random.Random(chance.random())
            threading.Thread(target=self._send, args=[own], daemon=True).start()

    def offer(self, count):
        for _ in range(count):
            self._offered += 1
            self._signals.put((self._chance.choice(self._sources), f"s{self._offered}"))

    @property
    def unsent(self):
        return self._offered - len(self.acknowledged)

    def finish(self):
        until(lambda: not self.unsent, within=120, what="every signal to be acknowledged")
        self.close()
        assert self.answers.keys() <= {200, 503, None}, self.answers

    def close(self):
        self._closed = True

    def _send(self, chance):
        while not self._closed:
            with suppress(queue.Empty):
                source, signal = self._signals.get(timeout=0.1)
                wanted = 2 if chance.random() < 0.1 else 1
                while wanted and not self._closed:
                    time.sleep(chance.uniform(0, 0.06))
                    if addresses := list(self.addresses):
                        status = deliver(chance.choice(addresses), source, signal)
                        self.answers[status] += 1
                        wanted -= status == 200
                self.acknowledged.append(signal)


def unfinished(site):
    ((count,),) = site.sql(
        "SELECT (SELECT count(*) FROM line)"
        " + (SELECT count(*) FROM runs WHERE status IN ('pending', 'running', 'paused'))"
    )
    return count


def settle(site, within=100):
    until(lambda: not unfinished(site), within=within, what="every request and run to end")


def check(site, witness, acknowledged, *, excused=("owner_lost",)):
    """Assert the invariants on a settled journal, and count the runs by how they ended."""
    rows = site.sql(
        "SELECT delivery_id, requests.binding, runs.id, runs.status, runs.error, crash_tries"
        " FROM receipts LEFT JOIN requests ON requests.receipt_id = receipts.id"
        " LEFT JOIN runs ON runs.id = requests.id"
        " WHERE substr(receipts.source, 1, 8) <> 'trigger:' ORDER BY requests.seq"
    )
    assert sorted(row[0] for row in rows) == sorted(acknowledged), "one request for each signal"

    records = witness.records()
    assert not [record for record in records if record[0] == "crowded"], "capacity was exceeded"
    seen = defaultdict(Counter)
    for what, signal, run_id, _, step in records:
        seen[signal][what, run_id, step] += 1
    assert seen.keys() <= set(acknowledged)

    endings = Counter()
    for signal, binding, run_id, status, error, tries_left in rows:
        about = (signal, run_id, status, error, seen[signal])
        assert {run for _, run, _ in seen[signal]} <= {run_id}, about
        resumed = CRASH_TRIES - tries_left if json.loads(binding).get("onCrash") else 0
        repeats = sum(max(0, seen[signal]["start", run_id, step] - 1) for step in STEPS)
        assert repeats <= resumed, about
        if status == "completed":
            assert all(seen[signal]["end", run_id, step] for step in STEPS), about
            endings["resumed" if resumed else "completed"] += 1
        else:
            excuses = [excuse for excuse in excused if excuse in (error or "")]
            assert status == "failed" and excuses, about
            endings[excuses[0]] += 1

    _check_turns(records, witness.capacities, [row[0] for row in rows])
    assert not site.sql("SELECT id FROM runs WHERE slot IS NOT NULL OR owner IS NOT NULL")
    assert sorted(site.sql("SELECT status, count(*) FROM runs GROUP BY status")) == sorted(
        site.sql("SELECT status, sum(runs) FROM run_counts WHERE runs > 0 GROUP BY status")
    )
    return endings


def check_logs(site):
    """Each run that never lost a step has every row of its log, once and in order."""
    rows = site.sql(
        "SELECT runs.id, delivery_id FROM runs JOIN receipts ON receipts.id = receipt_id"
        " WHERE execution = 2 AND status = 'completed'"
    )
    for run_id, signal in rows:
        log = site.log_of(run_id)
        events = [(kind, step) for kind, step, _ in log if kind != "stdout"]
        steps = [(kind, step) for step in STEPS for kind in ("node_start", "node_complete")]
        assert events == [("workflow_start", None), *steps, ("workflow_complete", None)], log
        printed = "".join(content for kind, _, content in log if kind == "stdout")
        assert printed == f"before {signal}\nafter {signal}\n" * len(STEPS), log
    return len(rows)


def _check_turns(records, capacities, arrivals):
    """From its first step to its last, a run counts against capacity. One slot means order."""
    last = {record[1]: index for index, record in enumerate(records)}
    place = {signal: index for index, signal in enumerate(arrivals)}
    holders, latest = defaultdict(set), defaultdict(int)
    for index, (_, signal, _, resource, _) in enumerate(records):
        holders[resource].add(signal)
        assert len(holders[resource]) <= capacities[resource], (resource, holders[resource])
        if capacities[resource] == 1:
            assert place[signal] >= latest[resource], f"{signal} was overtaken"
            latest[resource] = place[signal]
        if last[signal] == index:
            holders[resource].remove(signal)


def check_nothing_left(site):
    until(lambda: not site.processes(), within=30, what="every process to be gone")
