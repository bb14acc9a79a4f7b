"""AI nodes, against a stand-in for `claude -p` that answers with what it was asked."""

import pytest

from archond.errors import Invalid


async def test_a_command_is_filled_in_one_pass(shop, turns):
    shop.write(".archon/commands/more/say.md", "$ARGUMENTS $a.output $INPUTS.n `$other.output`\n")
    run = await shop.run(
        [
            {"id": "a", "bash": "echo '$ARGUMENTS'"},
            {"id": "b", "command": "say", "with": {"n": 1}, "depends_on": ["a"]},
        ],
        message="$a.output",
    )
    assert run.ending.result == "$a.output $ARGUMENTS 1 `$other.output`"
    assert run.ending.cost_usd == 0.25


async def test_which_conversation_a_node_continues(shop, turns):
    shop.workflow("nodes: [{id: a, prompt: block, context: shared}]", "block")
    await shop.run("""
        nodes:
          - {id: a, prompt: first}
          - {id: b, bash: ":", depends_on: [a]}
          - {id: c, prompt: chained, depends_on: [b]}
          - {id: d, prompt: fresh, context: fresh, depends_on: [c]}
          - {id: e, include: block, depends_on: [d]}
          - {id: f, prompt: beside, depends_on: [e]}
          - {id: g, bash: ":", depends_on: [e]}
          - {id: h, prompt: reset, depends_on: [f]}
          - {id: i, prompt: fork, context: {resume: a}, depends_on: [h]}
    """)
    assert [resumed for resumed, _ in turns()] == ["", "s1", "", "s3", "", "", "s1"]


@pytest.mark.parametrize(("fresh", "sessions"), [(False, ["", "s1", "s2"]), (True, [""] * 3)])
async def test_a_loop_keeps_its_conversation_unless_fresh(shop, turns, fresh, sessions):
    loop = {"prompt": "x$LOOP_PREV_OUTPUT", "until": "xxx", "max_iterations": 5}
    run = await shop.run([{"id": "a", "loop": loop | {"fresh_context": fresh}}])
    assert (run.ending.result, run.ending.cost_usd) == ("xxx", 0.75)
    assert [resumed for resumed, _ in turns()] == sessions


async def test_a_loop_ends_on_a_field_or_a_test_of_its_reply(shop, turns):
    run = await shop.run("""
        nodes:
          - id: field
            loop: {prompt: '{"done": true}', until_field: done, max_iterations: 1}
            output_format: {required: [done], properties: {done: {type: boolean}}}
          - id: b
            depends_on: [field]
            loop: {prompt: x$LOOP_PREV_OUTPUT, until_bash: test $b.output = xx, max_iterations: 2}
    """)
    assert (run.output("field"), run.output("b")) == ('{"done":true}', "xx")


async def test_feedback_on_a_finished_loop_starts_another_round(shop, turns):
    loop = {
        "prompt": "$LOOP_USER_INPUT <promise>OK</promise> text",
        "until": "OK",
        "max_iterations": 3,
    }
    run = await shop.run(
        [{"id": "a", "loop": loop | {"interactive": True, "gate_message": "Good?"}}]
    )
    await run.answer("approve", text="shorter")
    await run.answer("approve")
    assert (run.ending.result, run.ending.cost_usd) == ("shorter  text", 0.5)
    assert turns()[1][0] == "s1"


async def test_a_rejection_is_reworked_until_the_last_attempt(shop, turns):
    rework = {"prompt": "Fix: $REJECTION_REASON", "max_attempts": 3}
    run = await shop.run([{"id": "a", "approval": {"message": "Good?", "on_reject": rework}}])
    first = run.pause
    await run.answer("reject", text="typos")
    assert (run.pause.id != first.id, run.pause.reject_cancels) == (True, False)
    await run.answer("reject")
    assert run.pause.max_attempts_reached
    assert (await run.answer("reject")).status == "cancelled"
    assert [prompt for _, prompt in turns()] == ["Fix: typos", "Fix: Rejected"]


async def test_a_reply_that_misses_its_schema_is_retried_on_request(shop, turns):
    node = {"id": "a", "prompt": "{}", "output_format": {"type": "object", "required": ["x"]}}
    retry = {"max_attempts": 1, "delay_ms": 1000, "on_error": "schema_unmet"}
    assert "'x' is a required property" in (await shop.run([node])).error("a")
    assert (await shop.run([node | {"retry": retry}])).ending.cost_usd == 0.5


async def test_a_budget_stops_further_turns(shop, turns):
    run = await shop.run("""
        budget: {max_spend_usd: 0.5}
        nodes: [{id: a, loop: {prompt: go, until: NEVER, max_iterations: 9}}]
    """)
    assert "the budget of $0.5 is spent" in run.error("a")
    assert len(turns()) == 2


def test_a_provider_that_a_child_lacks_refuses_the_run(shop, turns):
    shop.workflow("provider: copilot\nnodes: [{id: a, prompt: hi}]", "kid")
    with pytest.raises(Invalid, match=r"(?s)can't run here.*kid.yaml:4.*copilot"):
        shop.admit([{"id": "a", "workflow": "kid"}])
