"""What a run records is masked, and what its steps are given is exact."""

import msgspec
import pytest

TOKEN = "tok-0123456789'abcdef"


@pytest.fixture(autouse=True)
def secret(shop):
    shop.home.dotenv.write_text(f'API_TOKEN="{TOKEN}"\nTARGET=tok-target\n')


def recorded(run):
    own = msgspec.json.encode([run.steps, run.ending, run.rows, run.run.plan]).decode()
    return own + "".join(map(recorded, run.children.values()))


async def test_an_output_reaches_later_steps_and_children_exactly_across_a_pause(shop):
    shop.workflow(
        """
        inputs: {given: {}}
        nodes:
          - {id: ask, approval: {message: "with $INPUTS.given?"}}
          - {id: use, bash: 'printf %s "$INPUTS_GIVEN" > child', depends_on: [ask]}
        """,
        name="inner",
    )
    run = await shop.run(
        """
        nodes:
          - {id: get, bash: 'echo "$API_TOKEN"'}
          - {id: long, bash: 'printf "%32760s%s" "" "$API_TOKEN"'}
          - id: pick
            depends_on: [get]
            bash: printf '[{"id":"%s"},{"id":"b"}]' "$TARGET"
          - id: ask
            depends_on: [pick, long]
            wait: {attention: "Use $get.output?", form: select, options: $pick.output}
          - {id: inner, workflow: inner, with: {given: $get.output}, depends_on: [ask]}
          - id: use
            depends_on: [inner]
            bash: printf '%s\\n' $get.output $ask.output.decision $long.output > used
        """
    )
    assert run.status == "paused", run.ending.error
    assert (run.pause.message, run.steps["get"].output) == ("Use ${API_TOKEN}?", "${API_TOKEN}")
    await run.answer("${TARGET}")
    (child,) = run.children.values()
    assert child.pause.message == "with ${API_TOKEN}?"
    child.reply("approve")
    await run.go()
    assert run.status == "completed", run.ending.error
    assert shop.lines("used") + shop.lines("child") == [TOKEN, "tok-target", TOKEN, TOKEN]
    assert "tok-" not in recorded(run)


@pytest.mark.parametrize(
    "node",
    [
        {"bash": 'set -x; false "Bearer $API_TOKEN"'},
        {"bash": 'echo "$API_TOKEN"; sleep 60', "timeout": 1500},
        {"bash": 'echo "$API_TOKEN"', "output_format": {"type": "object"}},
        {"bash": 'echo "\\"$API_TOKEN\\""', "output_format": {"type": "object"}},
        {"wait": {"until": "$get.output"}},
        {"cancel": "not with $get.output"},
    ],
)
async def test_errors_are_masked(shop, node):
    get = {"id": "get", "bash": 'echo "$API_TOKEN"'}
    run = await shop.run([get, node | {"id": "fail", "depends_on": ["get"]}])
    assert "${API_TOKEN}" in run.ending.error
    assert "tok-" not in recorded(run)


async def test_which_values_are_masked(shop, monkeypatch):
    monkeypatch.setenv("SHELLS_TOKEN", "from-the-shell")
    monkeypatch.setenv("SHELLS_OTHER", "only-in-the-shell")
    shop.home.dotenv.write_text(
        f"LONG=eight-ch\nSHORT=seven-c\nDB_PASS=abc\nUSE_AUTH=true\nREPO={shop.project}\n"
        "ARCHON_TRIGGER_HOST=my-home-server\nTZ=Europe/Berlin\nWEBHOOK_SECRET=withheld\n"
    )
    shop.write(".archon/.env", "LONG=overrides-it\n")
    plain = f"seven-c true {shop.project}/src my-home-server Europe/Berlin only-in-the-shell"
    said = f"eight-ch overrides-it abc withheld from-the-shell {plain}"
    run = await shop.run([{"id": "a", "bash": f"echo {said}"}])
    masked = "${LONG} ${LONG} ${DB_PASS} ${WEBHOOK_SECRET} ${SHELLS_TOKEN}"
    assert (run.ending.result, run.output("a")) == (f"{masked} {plain}", said)
