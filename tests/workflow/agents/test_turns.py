"""Choosing a provider, checking a node's keys, and the outcomes of a turn."""

import json

import jsonschema
import msgspec
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from archond.config.settings import run_settings
from archond.system import platform
from archond.workflow.agents.check import check_agent
from archond.workflow.agents.choice import choose
from archond.workflow.agents.strict_schema import loosen, tighten
from archond.workflow.agents.turn import AgentFailed
from archond.workflow.language.agent_options import AgentOptions
from archond.workflow.language.structured import find_json
from tests.support.repository import write


def options(**keys):
    return msgspec.convert(keys, AgentOptions)


def configure(repo, *, confine=False, **more):
    shell = {"command": ["bash", "-s", "--"], "modelFlag": "--model"}
    repo.configure(
        agents={"confine": confine},
        providers={"shell": shell, "echo": {"command": ["cat"]}, "gone": {"command": ["gone"]}},
        assistants={
            "claude": {"claudeBinaryPath": "/bin/sh"},
            "codex": {"codexBinaryPath": "/bin/sh", "model": "usual"},
        },
        aliases={"@deep": {"provider": "codex", "model": "big", "effort": "high"}},
        tiers={"small": {"provider": "shell", "model": "tiny"}},
        **more,
    )
    return run_settings(repo.home, str(repo.project))


@pytest.mark.parametrize(
    ("workflow", "node", "chosen"),
    [
        ({}, {}, ("claude", None, None)),
        ({"model": "large"}, {}, ("claude", "opus", None)),
        ({"provider": "codex"}, {"model": "medium"}, ("codex", "gpt-5.5", "medium")),
        ({"provider": "claude"}, {"model": "small"}, ("shell", "tiny", None)),
        ({}, {"provider": "claude", "model": "@deep"}, ("codex", "big", "high")),
        ({"model": "@deep"}, {"effort": "low"}, ("codex", "big", "low")),
        (
            {"provider": "claude", "model": "sonnet"},
            {"provider": "codex"},
            ("codex", "usual", None),
        ),
        ({"effort": "low"}, {"modelReasoningEffort": "high"}, ("claude", None, "high")),
        ({"provider": "echo"}, {"model": "large"}, ("echo", None, None)),
    ],
)
def test_choice(repo, workflow, node, chosen):
    result = choose(options(**node).over(options(**workflow)), configure(repo))
    assert (result.provider, result.model, result.effort) == chosen


@pytest.mark.parametrize(
    ("keys", "found"),
    [
        ({"allowed_tools": [], "maxBudgetUsd": 1, "sandbox": {"enabled": True}}, []),
        ({"allowed_tools": ["Bash(git *)"]}, ["refusal allowed_tools"]),
        ({"sandbox": {"network": {"allowedDomains": "a"}}}, ["error sandbox"]),
        ({"model": "@nobody"}, ["error model"]),
        ({"provider": "clod"}, ["error provider"]),
        ({"provider": "pi"}, ["refusal provider"]),
        ({"provider": "gone"}, ["refusal provider"]),
        ({"provider": "codex", "allowed_tools": []}, ["refusal allowed_tools"]),
        ({"provider": "codex", "maxBudgetUsd": 1}, ["refusal maxBudgetUsd"]),
        ({"provider": "codex", "sandbox": {"enabled": False}}, ["warning sandbox"]),
        ({"provider": "echo", "denied_tools": ["Bash"]}, ["refusal denied_tools"]),
        ({"provider": "echo", "effort": "low", "model": "m"}, ["warning effort", "warning model"]),
    ],
)
def test_a_limit_is_honoured_or_refused_and_other_keys_warn(repo, keys, found):
    assert [
        f"{each.level} {each.field}" for each in check_agent(options(**keys), configure(repo))
    ] == found


@pytest.mark.parametrize(
    ("keys", "refused"),
    [
        ({}, False),
        ({"provider": "echo"}, True),
        ({"mcp": "m.json"}, True),
        ({"sandbox": {"enabled": True}}, True),
    ],
)
def test_without_namespaces_only_an_agents_own_sandbox_will_do(repo, monkeypatch, keys, refused):
    monkeypatch.setattr(platform, "HAS_NAMESPACES", False)
    assert bool(check_agent(options(**keys), configure(repo, confine=True))) == refused


async def test_a_generic_provider_gets_the_prompt_and_the_model(repo):
    configure(repo)
    run = await repo.start()
    prompt = "$(é) 'text'\n" * 100_000
    assert (await repo.turn(run, prompt + "\n", provider="echo")).text == prompt
    assert (await repo.turn(run, 'echo "$@"', model="small")).text == "--model tiny"


async def test_a_generic_provider_is_asked_for_json_and_may_fence_it(repo):
    configure(repo)
    answer = 'Here:\n```json\n{"n": 1.10}\n```\n'
    reply = await repo.turn(await repo.start(), answer, provider="echo", schema={"type": "object"})
    assert find_json(reply.text) == '{"n":1.10}'
    assert '{"type":"object"}' in reply.text


@pytest.mark.parametrize(
    ("prompt", "keys", "message", "kind"),
    [
        ("echo", {}, "empty", "unknown"),
        ("echo broke >&2; exit 2", {}, "shell exited with code 2: broke", "unknown"),
        ("echo 429 slow down >&2; exit 1", {}, "slow down", "transient"),
        ("echo half; sleep 600", {"idle_timeout": 100}, "silent for 0.1 s", "transient"),
        ("yes", {}, "over 16 MiB", "fatal"),
        ("true", {"provider": "gone"}, "was not found", "fatal"),
        ("true", {"provider": "claude"}, "claude gave no result", "unknown"),
        ("true", {"provider": "codex"}, "codex gave no result", "unknown"),
        ("true", {"provider": "claude", "mcp": "missing.json"}, "Can't read", "fatal"),
        ("echo", {"mcp": {"path": "missing.json", "optional": True}}, "empty", "unknown"),
        ("true", {"provider": "claude", "mcp": "mcp.json"}, r"uses \$UNSET", "fatal"),
    ],
)
async def test_failures(repo, prompt, keys, message, kind):
    configure(repo, defaultAssistant="shell")
    write(repo.project / "mcp.json", '{"a": {"url": "x", "headers": {"A": "Bearer $UNSET"}}}')
    with pytest.raises(AgentFailed, match=message) as failure:
        await repo.turn(await repo.start(), prompt, **keys)
    assert failure.value.kind == kind


def _objects(inner):
    """A schema, an answer to its tight form, and what that answer means."""

    def build(members):
        schema = {
            "type": "object",
            "properties": {name: each[0] for name, (each, _) in members.items()},
            "required": [name for name, (_, role) in members.items() if role == "required"],
        }
        answer = {
            name: None if role == "absent" else each[1] for name, (each, role) in members.items()
        }
        return (
            schema,
            answer,
            {name: each[2] for name, (each, role) in members.items() if role != "absent"},
        )

    roles = st.sampled_from(["required", "given", "absent"])
    lists = inner.map(lambda each: ({"type": "array", "items": each[0]}, [each[1]], [each[2]]))
    return lists | st.dictionaries(
        st.sampled_from(["a", "items", "type"]), st.tuples(inner, roles)
    ).map(build)


@settings(max_examples=50)
@given(
    st.recursive(st.integers().map(lambda n: ({"type": "integer"}, n, n)), _objects, max_leaves=6)
)
def test_an_answer_to_the_tight_schema_fits_the_authors(case):
    schema, answer, meant = case
    jsonschema.validate(answer, tighten(schema))
    assert json.loads(loosen(json.dumps(answer), schema)) == meant
    jsonschema.validate(meant, schema)
