"""A flood of issues against the limits on agents, through the real daemon."""

import json

import pytest

from archond.config.files import write_atomically
from archond.operations.triggers.status import AskStatus, trigger_status
from tests.support import priced_agent
from tests.support.notices import Pigeon, configure, operate
from tests.support.site import SECRET, until
from tests.support.triggers import Sender

NOTICE = "chat/send"
TRIAGE = """
mutates_checkout: false
inputs: {n: {required: true}}
nodes: [{id: look, prompt: $INPUTS.n 0.5}]
"""


@pytest.fixture
def pigeon(site):
    pigeon = Pigeon(site.folder)
    site.archon("plugin", "add", pigeon.executable)
    return pigeon


def set_up(site, pigeon):
    variables = pigeon.variables | {"HOOK_KEY": SECRET}
    configure(site, "pigeon:loft", variables=variables, **priced_agent.install(site.folder))


def view(site, name):
    return operate(site, trigger_status, AskStatus(name))["triggers"][0]


def count(site, table, where):
    return site.sql(f"SELECT count(*) FROM {table} WHERE {where}")[0][0]


def until_held(site, held, *, completed):
    def is_so():
        found = count(site, "line", "aside = 'limit'"), count(site, "runs", "status = 'completed'")
        return found == (held, completed)

    until(is_so, what=f"{held} held and {completed} completed")
    assert count(site, "runs", "TRUE") == completed


def titles(pigeon, number):
    """Once there are so many. Those of different subjects come in any order."""

    def heard():
        return {each["params"]["text"].split("\n")[0] for each in pigeon.heard(NOTICE)}

    until(lambda: len(heard()) >= number, what=f"{number} notices")
    return heard()


def test_a_hundred_opened_issues_stop_at_each_limit_and_none_is_lost(site, pigeon):
    set_up(site, pigeon)
    site.archon("init", "--webhook")
    site.workflow("triage", TRIAGE)
    site.archon(
        *("trigger", "set", "triage", "--workflow", "triage", "--spend", "2/1d", "--enable"),
        *("--auth", "github", "--credential-env", "HOOK_KEY", "--match", "/action=opened"),
        *("--map", "n=/issue/number", "--per", "n"),
    )
    daemon = site.serve(host=None)
    sender = Sender(daemon)
    for number in range(100):
        event = {"action": "opened", "issue": {"number": number}}
        assert sender.post("triage", event, headers={"X-GitHub-Event": "issues"}).is_success

    until_held(site, 96, completed=4)
    told = {"triage has reached its spend of 2/1d"}
    assert titles(pigeon, 1) == told and len(pigeon.heard(NOTICE)) == 1
    assert priced_agent.turns(site.project)[0][1] == 2  # No run may cost more than all of it.
    shown = view(site, "triage")
    assert shown["status"] == "limited"
    assert shown["spent"] == {"usd": 2, "period": "1d", "limitUsd": 2}
    assert "reached its spend of 2/1d; the next may start at" in shown["recent"][0]["detail"]

    # The limit and what was spent outlive the daemon and the name. Then the home's default holds.
    until(lambda: count(site, "notices", "due_at IS NOT NULL") == 0, what="the alert's record")
    daemon.kill()
    site.archon("trigger", "rename", "triage", "issues")
    site.serve(host=None)
    assert view(site, "issues")["spent"]["usd"] == 2
    site.archon("trigger", "set", "issues", "--unset", "spend")
    until_held(site, 70, completed=30)
    assert "agents.eventRate, 30/1d" in view(site, "issues")["concerns"][0]["detail"]
    told.add("No request waits for the spend of issues any more")
    told.add("Events have reached their limit of 30/1d agent runs")
    assert titles(pigeon, 3) == told

    # What the operator asks for is no event.
    site.archon("trigger", "fire", "issues", "--inputs", "/dev/stdin", stdin='{"n": 100}')
    until_held(site, 70, completed=31)

    settings = json.loads((config := site.home / "config.yaml").read_text())
    settings["agents"]["eventRate"] = "none"
    write_atomically(config, json.dumps(settings))
    until_held(site, 0, completed=101)
    assert sorted(int(name) for name, _ in priced_agent.turns(site.project)) == list(range(101))
    assert titles(pigeon, 4) - told == {"No request waits for agents.eventRate any more"}
    shown = view(site, "issues")
    assert (shown["status"], shown["spent"]["usd"]) == ("active", 50.5)


def test_a_turn_that_a_new_daemon_takes_over_keeps_its_part_of_the_budget(site, pigeon):
    set_up(site, pigeon)
    site.workflow("kid", "mutates_checkout: false\nnodes: [{id: a, prompt: kid 0.75 go}]")
    site.workflow("pair", "nodes: [{id: a, workflow: kid}, {id: b, workflow: kid}]")
    site.archon(
        *("trigger", "set", "pair", "--workflow", "pair", "--every", "1d", "--spend", "$1/d"),
        "--enable",
    )
    daemon = site.serve(host=None)
    run_id = site.json("trigger", "fire", "pair")["bindings"][0]["requestId"]
    until(lambda: priced_agent.turns(site.project) and count(site, "steps", "kind = 'prompt'") == 2)
    daemon.kill()
    daemon = site.serve(host=None)
    until(lambda: len(daemon.events("run_started")) == 3)
    site.write("go", "")
    site.wait_for(run_id, "completed")
    assert priced_agent.turns(site.project) == [("kid", 1), ("kid", 0.25)]
    assert view(site, "pair")["spent"]["usd"] == 1.5

    # Nobody learns what a cancelled turn has cost, so it counts as all that it was allowed.
    site.workflow("pair", "nodes: [{id: a, prompt: cut 0.1 never, maxBudgetUsd: 0.5}]")
    site.archon("trigger", "set", "pair", "--spend", "9/1d")
    run_id = site.json("trigger", "fire", "pair")["bindings"][0]["requestId"]
    until(lambda: '"assistant"' in site.archon("workflow", "logs", run_id).stdout)
    site.archon("workflow", "cancel", run_id)
    assert view(site, "pair")["spent"]["usd"] == 2
    assert site.sql("SELECT cost_usd FROM runs WHERE id = :id", id=run_id) == [(0.5,)]
