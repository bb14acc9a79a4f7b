"""Whoever sets a trigger hears what is wrong with its workflow, without running `validate`."""

import json

from archond.workflow.language.bash.places import COMMAND_NAME, Demand


def test_warnings_are_shown_when_a_trigger_is_set_or_enabled_and_by_doctor(site):
    site.workflow("part", "nodes: [{id: a, bash: 'eval \"$ARGUMENTS\"'}]")
    site.workflow("deploy", "nodes: [{id: a, include: part, colour: red}]")
    for words in ["set", "job", "--workflow", "deploy", "--every", "1h30m"], ["enable", "job"]:
        remarks = site.archon("trigger", *words).stderr
        assert "deploy.yaml:3: node 'a': unknown key `colour` (remove it)" in remarks
        assert "part.yaml:3: node 'a': line 1: $ARGUMENTS reaches the name of a command" in remarks
    areas = json.loads(site.archon("doctor", "--json", check=False).stdout)["areas"]
    (found,) = (area["findings"] for area in areas if area["name"] == "triggers")
    assert [(each["level"], each["fix"]) for each in found] == [
        ("warning", "remove it"),
        ("warning", Demand("ARGUMENTS", 1, COMMAND_NAME).hint),
    ]


def test_a_trigger_is_not_enabled_over_a_misspelt_key(site):
    nodes = "[{id: ask, approval: {message: Go}}, {id: go, bash: 'true', depends-on: [ask]}]"
    site.workflow("deploy", f"nodes: {nodes}")
    refusal = site.fails("trigger", "set", "job", "--workflow=deploy", "--every=1w", "--enable")
    assert "unknown key `depends-on` (did you mean 'depends_on'?)" in refusal
