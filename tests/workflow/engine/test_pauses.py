"""Gates and waits, each continued from nothing but what the journal would hold."""

import json
import time

import pytest
import trio
from msgspec import Raw

from archond import clock
from archond.model.pause import Answer


@pytest.fixture
def pass_time(monkeypatch):
    def by(seconds):
        real = time.time
        monkeypatch.setattr(time, "time", lambda: real() + seconds)

    return by


def around(node):
    return [
        {"id": "before", "bash": "echo before | tee -a ran"},
        {"id": "it", "depends_on": ["before"], **node},
        {"id": "after", "bash": "echo after >> ran", "depends_on": ["it"]},
    ]


DECISIONS = {"decisions": [{"id": "approve"}, {"id": "reject"}, {"id": "later", "label": "Later"}]}
OPTIONS = {"options": [{"id": "a"}, {"id": "b"}]}


@pytest.mark.parametrize(
    ("kind", "keys", "choices", "text", "output"),
    [
        ("approval", {}, ["approve"], "fine", ""),
        ("approval", {"capture_response": True}, ["approve"], "fine", "fine"),
        ("approval", {"capture_response": True}, ["approve"], "", "Approved"),
        ("approval", DECISIONS, ["reject"], "no", '{"decision":"reject","text":"no"}'),
        ("wait", {}, [], "hi", '{"text":"hi"}'),
        ("wait", {"form": "approval"}, ["reject"], "", '{"decision":"reject","text":""}'),
        ("wait", {"form": "select", **OPTIONS}, ["b"], "", '{"decision":"b","text":""}'),
        ("wait", {"form": "multi_select", **OPTIONS}, ["b"], "", '{"decisions":["b"],"text":""}'),
    ],
)  # fmt: skip
async def test_an_answer_becomes_the_output(shop, kind, keys, choices, text, output):
    question = {"message" if kind == "approval" else "attention": "After $before.output?"}
    run = await shop.run(around({kind: question | keys}))
    assert (run.status, run.pause.node_id, run.pause.message) == ("paused", "it", "After before?")
    await run.answer(*choices, text=text)
    assert (run.status, run.output("it")) == ("completed", output)
    assert shop.lines("ran") == ["before", "after"]


async def test_rejecting_a_plain_gate_cancels(shop):
    run = await shop.run(around({"approval": {"message": "Go?"}}))
    assert run.pause.reject_cancels
    await run.answer("reject", text="Not today")
    assert (run.status, run.ending.error) == ("cancelled", "Not today")


@pytest.mark.parametrize("node", [{"approval": {"message": "Go?"}}, {"wait": {"attention": "Go?"}}])
async def test_a_question_stays_as_it_was_asked_until_it_is_answered(shop, node):
    run = await shop.run(around(node))
    asked = run.pause
    assert (await run.go()).pause == asked


async def test_a_timer_keeps_its_first_deadline(shop, pass_time):
    run = await shop.run(around({"wait": {"duration_ms": 3_600_000}}))
    first = run.pause
    pass_time(1800)
    assert (await run.go()).pause == first
    pass_time(1801)
    result = json.loads((await run.go()).output("it"))
    assert (result["status"], result["waited_ms"] // 3_600_000) == ("satisfied", 1)


@pytest.mark.parametrize(
    ("moment", "status"),
    [
        ("2001-01-01T00:00:00Z", "completed"),
        ("2999-01-01T01:00+01:00", "paused"),
        ("soon", "failed"),
    ],
)
async def test_waiting_until_a_time(shop, moment, status):
    run = await shop.run(around({"wait": {"until": "$INPUTS.at"}}), inputs={"at": moment})
    assert run.status == status
    assert status != "paused" or run.pause.resume_at == "2999-01-01T00:00:00.000Z"


async def test_an_event_is_signalled_or_expires(shop, pass_time):
    nodes = around({"wait": {"event": "built", "deadline_ms": 60_000}})
    signalled, silent = await shop.run(nodes), await shop.run(nodes)
    signal = Answer(clock.now(), "api", payload=Raw(b'{"n": 1.10}'))
    signalled.pause = signalled.pause.signalled("built", signal, None, None)
    pass_time(61)
    assert (await signalled.go()).output("it").endswith('"event":"built","payload":{"n":1.10}}')
    assert json.loads((await silent.go()).output("it"))["status"] == "expired"


@pytest.mark.parametrize(
    ("options", "status"),
    [([{"id": "a", "label": "A"}], "paused"), ([], "failed"), ([{"id": "a"}] * 2, "failed")],
)
async def test_options_may_come_from_an_output(shop, options, status):
    wait = {"attention": "Which?", "form": "select", "options": "$plan.output.options"}
    nodes = [
        {"id": "plan", "bash": f"echo '{json.dumps({'options': options})}'"},
        {"id": "pick", "wait": wait | {"labels": {"run": "$WORKFLOW_ID"}}, "depends_on": ["plan"]},
    ]
    run = await shop.run(nodes)
    assert run.status == status
    assert status != "paused" or run.pause.labels == {"run": run.run.id}


async def test_a_question_that_changed_is_asked_again_once(shop):
    run = await shop.run("""
        nodes:
          - {id: count, bash: echo x >> ran; wc -l < ran, always_run: true}
          - {id: ask, wait: {attention: Is $count.output right?}, depends_on: [count]}
    """)
    first = run.pause
    await run.answer(text="stale")
    assert (run.pause.message, run.pause.id != first.id) == ("Is 2 right?", True)
    assert (await run.answer(text="yes")).output("ask") == '{"text":"yes"}'


async def test_pauses_of_one_layer_show_one_at_a_time_and_failures_stand(shop, pass_time):
    run = await shop.run("""
        nodes:
          - {id: timer, wait: {duration_ms: 60000}}
          - {id: one, approval: {message: One?}}
          - {id: two, approval: {message: Two?}}
          - {id: broken, bash: echo x >> ran; false}
    """)
    assert run.pause.node_id == "one"
    assert (await run.answer("approve")).pause.node_id == "two"
    pass_time(61)
    await run.answer("approve")
    assert (run.status, run.states["timer"], shop.lines("ran")) == ("failed", "completed", ["x"])
    await run.go()
    assert (run.status, shop.lines("ran")) == ("failed", ["x", "x"])


async def test_an_answer_outlasts_a_shutdown_before_it_was_used(shop):
    run = await shop.run(around({"approval": {"message": "Go?"}}))
    run.stopping.set()
    assert (await run.answer("approve")).pause.kind == "shutdown"
    run.stopping = trio.Event()
    assert (await run.go()).status == "completed"


async def test_a_step_that_was_skipped_for_its_time_out_is_not_repeated_after_a_pause(shop):
    run = await shop.run("""
        nodes:
          - {id: slow, bash: test -e quick || sleep 600, timeout: 500, on_timeout: skip}
          - {id: gate, approval: {message: Go?}, depends_on: [slow], trigger_rule: all_done}
    """)
    shop.write("quick", "")
    assert (await run.answer("approve")).states == {"slow": "skipped", "gate": "completed"}


async def test_the_same_long_output_repeats_no_dependant(shop):
    run = await shop.run("""
        nodes:
          - {id: long, bash: seq 20000, always_run: true}
          - {id: once, bash: echo x >> ran, depends_on: [long]}
          - {id: gate, approval: {message: Go?}, depends_on: [once]}
    """)
    assert ((await run.answer("approve")).status, shop.lines("ran")) == ("completed", ["x"])
