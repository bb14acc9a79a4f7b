"""One budget over turns that run side by side, and over child runs."""

import json

import pytest
import trio

from archond.errors import Invalid
from tests.support import priced_agent


@pytest.fixture
def turns(shop, tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    shop.home.settings.write_text(json.dumps(priced_agent.install(tmp_path)))
    return lambda: priced_agent.turns(shop.project)


def under(usd, *nodes):
    return f"budget: {{max_spend_usd: {usd}}}\nmutates_checkout: false\nnodes: {json.dumps(nodes)}"


async def test_turns_of_one_layer_each_get_what_the_others_left(shop, turns):
    run = await shop.run(under(1, *({"id": each, "prompt": "x 0.5"} for each in "abcd")))
    assert [usd for _, usd in turns()] == [1, 0.5]
    assert sorted(run.states.values()) == ["completed", "completed", "failed", "failed"]
    assert run.ending.cost_usd == 1 and "the budget of $1 is spent" in run.ending.error
    assert any("It waits for turns" in (row.content or "") for row in run.rows)


async def test_turns_with_their_own_limits_run_side_by_side_while_those_fit(shop, turns):
    nodes = ({"id": each, "prompt": "x 0.25 go", "maxBudgetUsd": 0.4} for each in "abc")
    run = shop.admit(under(1, *nodes))
    async with trio.open_nursery() as nursery:
        nursery.start_soon(run.go)
        while len(turns()) < 2:
            await trio.sleep(0.02)
        taken = [step.memo.allowance_usd for step in run.durable.values()]
        assert sorted(filter(None, taken)) == [0.4, 0.4]
        shop.write("go", "")
    assert (run.status, [usd for _, usd in turns()]) == ("completed", [0.4] * 3)


async def test_children_share_the_budget_within_their_own(shop, turns):
    shop.workflow(under(0.75, {"id": "a", "prompt": "kid 0.5"}), "kid")
    spread = {"id": "kids", "workflow": "kid", "fan_out": {"items": "$list.output"}}
    listed = {"id": "list", "bash": "echo '[1, 2, 3, 4, 5]'"}
    run = await shop.run(under(1.5, listed, spread | {"depends_on": ["list"]}))
    assert sorted(usd for _, usd in turns()) == [0.5, 0.75, 0.75]
    assert run.ending.cost_usd == 1.5
    errors = [child.ending.error for child in run.children.values() if child.status == "failed"]
    assert len(errors) == 2 and all("the budget of $1.5 is spent" in each for each in errors)


async def test_what_a_child_spent_counts_once_after_a_pause(shop, turns):
    shop.workflow([{"id": "a", "prompt": "kid 0.75"}], "kid")
    run = await shop.run(
        under(
            1,
            {"id": "kid", "workflow": "kid"},
            {"id": "ask", "approval": {"message": "Go on?"}, "depends_on": ["kid"]},
            {"id": "last", "prompt": "last 0.1", "depends_on": ["ask"]},
        )
    )
    await run.answer("approve")
    assert turns() == [("kid", 1), ("last", 0.25)]


@pytest.mark.parametrize(("price", "counted"), [("broken", None), ("crash", 0.25)])
async def test_a_turn_that_dies_midway_counts_as_its_allowance(shop, turns, price, counted):
    run = await shop.run(under(1, {"id": "a", "prompt": f"x {price}", "maxBudgetUsd": 0.25}))
    assert (run.status, run.ending.cost_usd) == ("failed", counted)


def test_an_agent_that_reports_no_cost_is_refused_below_any_budget(shop, turns):
    shop.workflow("provider: codex\nnodes: [{id: a, prompt: hi}]", "leaf")
    shop.workflow(under(1, {"id": "a", "workflow": "leaf"}), "kid")
    with pytest.raises(Invalid, match=r"leaf.yaml.*codex can't enforce"):
        shop.admit([{"id": "a", "workflow": "kid"}])
    with pytest.raises(Invalid, match=r"codex can't enforce.*`spend`"):
        shop.admit(name="leaf", spend="5/1d")
