"""Loop groups, included blocks, child runs and fan-out."""

import json
import subprocess

import pytest
import trio
from msgspec.structs import replace

GROUP = """
    nodes:
      - {id: limit, bash: echo 3}
      - id: count
        depends_on: [limit]
        loop_group:
          max_iterations: %s
          until_bash: test $add.output.n = $limit.output
          %s
          nodes:
            - id: add
              bash: |
                before=$LOOP_PREV.add.output.n
                echo "round$((${before:-0} + 1))$LOOP_USER_INPUT" >> ran
                echo "{\\"n\\": $((${before:-0} + 1))}"
            - {id: show, depends_on: [add], %s}
"""
SHOW = "bash: 'echo $LOOP_PREV_OUTPUT$add.output.n'"


async def test_a_group_repeats_until_its_test_passes(shop):
    run = await shop.run(GROUP % (5, "", SHOW))
    assert (run.ending.result, run.output("count.add")) == ("123", '{"n": 3}')


async def test_a_group_that_runs_out_fails_and_resumes_from_the_start(shop):
    run = await shop.run(GROUP % (2, "", SHOW))
    assert "did not finish in 2 rounds" in run.error("count")
    await run.go()
    assert shop.lines("ran") == ["round1", "round2"] * 2
    assert (await shop.run(GROUP % (2, "on_exhausted: complete", SHOW))).ending.result == "12"


async def test_a_failed_group_resumes_in_the_round_that_it_stopped_in(shop):
    run = await shop.run(GROUP % (5, "", "bash: 'test $add.output.n != 2 -o -e fixed'"))
    assert "'count.show' failed" in run.error("count")
    shop.write("fixed", "")
    assert (await run.go()).status == "completed"
    assert shop.lines("ran") == ["round1", "round2", "round3"]


async def test_a_gate_in_a_group_is_a_new_occurrence_each_round(shop):
    run = await shop.run(GROUP % (5, "", "approval: {message: Round $add.output.n}"))
    asked = []
    while run.status == "paused":
        asked.append(run.pause)
        await run.answer("approve")
    assert [pause.message for pause in asked] == ["Round 1", "Round 2", "Round 3"]
    assert len({pause.id for pause in asked}) == 3
    assert (run.status, len(shop.lines("ran"))) == ("completed", 3)


async def test_an_interactive_group_takes_feedback(shop):
    keys = "interactive: true\n          gate_message: At $add.output.n"
    run = await shop.run(GROUP % (5, keys, SHOW))
    assert (run.pause.gate_type, run.pause.message) == ("interactive_loop", "At 1")
    await run.answer("approve", text="-more")
    await run.answer("approve")
    assert (run.pause.message, (await run.answer("approve")).status) == ("At 3", "completed")
    assert shop.lines("ran") == ["round1", "round2-more", "round3"]


async def test_groups_nest_and_end_on_a_word(shop):
    run = await shop.run("""
        nodes:
          - id: outer
            loop_group:
              max_iterations: 2
              on_exhausted: complete
              nodes:
                - id: inner
                  loop_group:
                    max_iterations: 9
                    until: DONE
                    nodes:
                      - id: tick
                        bash: |
                          echo x >> ran
                          [ -z $LOOP_PREV.tick.output ] && echo UNDONE || echo 'ok <p>done</p>'
    """)
    assert (run.ending.result, len(shop.lines("ran"))) == ("ok", 4)
    assert "outer.inner.tick" in run.steps


BLOCK = """
    inputs: {who: {required: true}, how: {default: 2}}
    returns: greet
    nodes:
      - {id: greet, bash: 'test "$INPUTS_WHO" != bad && echo $INPUTS.who $INPUTS_HOW $INPUTS_OUTER'}
      - {id: tail, bash: ":", depends_on: [greet], when: $INPUTS.who != 'quiet'}
"""


async def test_an_include_runs_its_block_with_its_own_inputs(shop):
    shop.workflow(BLOCK, "the-block")
    run = await shop.run(
        """
        nodes:
          - {id: greet, bash: echo '$(x)'}
          - {id: a, include: block, with: {who: $greet.output}, depends_on: [greet]}
          - {id: b, include: the-block, with: {who: quiet}}
          - {id: after-a, bash: echo $a.output, depends_on: [a]}
          - {id: after-b, bash: ":", depends_on: [b]}
        """,
        inputs={"outer": "kept"},
    )
    assert run.output("after-a") == run.output("a__greet") == "$(x) 2 kept"
    assert (run.states["b__tail"], run.states["after-b"]) == ("skipped", "skipped")


async def test_a_block_pauses_and_resumes_like_the_rest(shop):
    shop.workflow(
        [
            {"id": "once", "bash": "echo once >> ran"},
            {
                "id": "always",
                "bash": "echo always >> ran",
                "always_run": True,
                "depends_on": ["once"],
            },
        ],
        "block",
    )
    run = await shop.run("""
        nodes:
          - {id: a, include: block}
          - {id: gate, approval: {message: Go?}, depends_on: [a]}
    """)
    assert (await run.answer("approve")).status == "completed"
    assert shop.lines("ran") == ["once", "always", "always"]


async def test_an_include_fans_out(shop):
    shop.workflow(BLOCK, "block")
    run = await shop.run("nodes: [{id: a, include: block, fan_out: {items: [x, bad], as: who}}]")
    good, bad = json.loads(run.output("a"))
    assert (good, bad["archon_failed"], run.status) == ("x 2", True, "completed")


async def test_a_child_gets_inputs_and_returns_a_result_of_any_size(shop):
    shop.workflow(
        'nodes: [{id: a, bash: \'head -c $INPUTS.size /dev/zero | tr "\\0" "\\377"\'}]', "kid"
    )
    run = await shop.run("""
        nodes:
          - {id: size, bash: echo 200000}
          - {id: kid, workflow: kid, with: {size: $size.output}, depends_on: [size]}
          - {id: count, bash: printf %s $kid.output | wc -c, depends_on: [kid]}
    """)
    assert run.ending.result.strip() == "200000"


async def test_a_childs_pause_and_failure_are_its_parents(shop):
    shop.workflow(
        """
        nodes:
          - {id: once, bash: echo $ARGUMENTS >> ran}
          - {id: gate, approval: {message: Go?}, depends_on: [once]}
          - {id: last, bash: cat fixed, depends_on: [gate]}
        """,
        "kid",
    )
    run = await shop.run([{"id": "kid", "workflow": "kid", "input": "$ARGUMENTS!"}], message="hi")
    assert (run.pause.kind, run.pause.resume_at) == ("child", None)
    run.children["kid"].reply("approve")
    assert "workflow 'kid' failed: 'last' failed" in (await run.go()).error("kid")
    shop.write("fixed", "at last")
    assert ((await run.go()).ending.result, shop.lines("ran")) == ("at last", ["hi!"])


async def test_a_child_may_have_its_own_worktree(shop):
    shop.workflow([{"id": "a", "bash": "pwd"}], "kid")
    shop.workflow(
        [{"id": "a", "workflow": "kid", "isolation": "worktree", "fan_out": {"items": "[1, 2]"}}]
    )
    setup = "git init -q; git -c user.name=a -c user.email=a@b commit -qm a --allow-empty"
    subprocess.run(setup, shell=True, cwd=shop.project, check=True)
    folders = json.loads((await shop.run()).output("a"))
    assert len({*folders, str(shop.project)}) == 3


ITEM = """
    mutates_checkout: false
    nodes:
      - id: a
        output_format: {type: object}
        bash: |
          echo $ARGUMENTS >> ran
          [ "$INPUTS_ITEM" != bad -o -e fixed ] && echo "{\\"size\\": ${#ARGUMENTS}}"
"""


def spread(items, **keys):
    return [{"id": "all", "workflow": "kid", "fan_out": {"items": items, "as": "item", **keys}}]


async def test_fan_out_keeps_order_types_and_digits(shop):
    shop.workflow(ITEM, "kid")
    run = await shop.run(spread('["a", "bad", 1.10, {"k": [1]}]', max_parallel="all"))
    results = json.loads(run.output("all"))
    assert [result.get("size") for result in results] == [1, None, 4, 9]
    assert results[1].keys() == {"archon_failed", "error", "status"}
    assert (await shop.run(spread("[]"))).output("all") == "[]"


async def test_all_success_fails_at_the_end_and_resumes_only_the_failed(shop):
    shop.workflow(ITEM, "kid")
    run = await shop.run(spread('["a", "bad", "c"]', join="all_success", max_parallel=1))
    assert "1 of 3 items failed" in run.error("all")
    shop.write("fixed", "")
    assert (await run.go()).status == "completed"
    assert shop.lines("ran") == ["a", "bad", "c", "bad"]


@pytest.mark.parametrize(("items", "why"), [("{}", "not a JSON array"), ("[1, 2]", "one checkout")])
async def test_a_bad_fan_out_starts_nothing(shop, items, why):
    shop.workflow([{"id": "a", "bash": ":"}], "kid")
    run = await shop.run(spread(items))
    assert why in run.error("all")
    assert not run.children


async def test_cancelling_ends_every_level_in_the_journal_and_the_log(shop):
    shop.workflow([{"id": "a", "bash": "touch started; sleep 600"}], "block")
    run = shop.admit([{"id": "all", "include": "block", "fan_out": {"items": [1, 2], "as": "n"}}])
    async with trio.open_nursery() as nursery:
        nursery.start_soon(run.go)
        while not (shop.project / "started").exists():
            await trio.sleep(0.01)
        nursery.cancel_scope.cancel()
    assert set(run.states.values()) == {"failed"}
    assert [row.type for row in run.rows[-2:]] == ["node_error", "workflow_cancel"]


async def test_a_paused_item_keeps_its_place(shop):
    shop.workflow("mutates_checkout: false\nnodes: [{id: a, approval: {message: Go?}}]", "kid")
    run = await shop.run(spread("[1, 2, 3]", max_parallel=2))
    assert sorted(run.children) == ["all[0]", "all[1]"]
    run.children["all[1]"].reply("approve")
    await run.go()
    statuses = {key: child.status for key, child in run.children.items()}
    assert statuses == {"all[0]": "paused", "all[1]": "completed", "all[2]": "paused"}


async def test_a_pause_does_not_repeat_an_item_that_failed(shop):
    check = "echo $ARGUMENTS >> ran; test $ARGUMENTS != bad -o -e fixed"
    gate = {"id": "gate", "approval": {"message": "Go?"}, "when": "$INPUTS.item != 'bad'"}
    shop.workflow([{"id": "a", "bash": check}, gate | {"depends_on": ["a"]}], "kid")
    run = await shop.run(spread(["bad", "good"], max_parallel=1, join="all_success"))
    run.children["all[1]"].reply("approve")
    assert "item 0: 'a' failed" in (await run.go()).error("all")
    assert shop.lines("ran") == ["bad", "good"]
    shop.write("fixed", "")
    assert (await run.go()).status == "completed"


async def test_a_fan_out_goes_on_with_the_items_that_it_began_with(shop):
    shop.workflow(
        """
        nodes:
          - {id: take, bash: echo $INPUTS.item}
          - {id: gate, approval: {message: Go?}, depends_on: [take]}
          - {id: use, bash: echo $take.output $INPUTS.item, depends_on: [gate]}
        """,
        "block",
    )
    shop.write("items", '["a", "b"]')
    run = await shop.run("""
        nodes:
          - {id: list, bash: cat items, always_run: true}
          - {id: all, include: block, depends_on: [list], fan_out: {items: $list.output, as: item}}
    """)
    shop.write("items", '["new", "a", "b"]')
    while run.status == "paused":
        await run.answer("approve")
    assert json.loads(run.output("all")) == ["a a", "b b"]


async def test_the_earliest_timer_of_a_fan_out_wakes_the_run(shop):
    shop.workflow("nodes: [{id: a, wait: {until: $INPUTS.at}}]", "block")
    items = ["2999-01-01T00:00:00Z", "2998-01-01T00:00:00Z"]
    run = await shop.run([{"id": "a", "include": "block", "fan_out": {"items": items, "as": "at"}}])
    assert run.pause.resume_at.startswith("2998")


async def test_an_include_that_always_runs_repeats_its_block(shop):
    shop.workflow([{"id": "a", "bash": "echo x >> ran"}], "block")
    run = await shop.run("""
        nodes:
          - {id: a, include: block, always_run: true}
          - {id: gate, approval: {message: Go?}, depends_on: [a]}
    """)
    assert ((await run.answer("approve")).status, shop.lines("ran")) == ("completed", ["x", "x"])


async def test_each_childs_cost_counts_once_across_pauses(shop):
    check = {"id": "a", "bash": "test $ARGUMENTS != bad"}
    shop.workflow([check, {"id": "b", "approval": {"message": "Go?"}, "depends_on": ["a"]}], "kid")
    run = shop.admit(spread(["bad", "good"], max_parallel=1))
    run_child = run.run_child

    async def at_a_price(*arguments):
        child_id, ending = await run_child(*arguments)
        return child_id, replace(ending, cost_usd=2 if ending.status == "completed" else 1)

    run.run_child = at_a_price
    assert (await run.go()).ending.cost_usd == 2
    run.children["all[1]"].reply("approve")
    assert (await run.go()).ending.cost_usd == 3


async def test_a_child_that_insists_on_a_worktree_never_runs_in_place(shop):
    shop.workflow("worktree: {enabled: true}\nnodes: [{id: a, bash: pwd}]", "kid")
    run = await shop.run([{"id": "a", "workflow": "kid"}])
    assert "isolation: worktree" in run.error("a")
    assert not run.children
