"""The real `claude` and `codex`, confined, against a stand-in for their model API."""

import json
import os
import re
from contextlib import nullcontext
from itertools import product
from pathlib import Path

import pytest
import tomlkit

from archond.model.binding import Worktree
from archond.system import platform
from archond.workflow.agents.turn import AgentFailed
from tests.support.confined import notes
from tests.support.model_api import ModelApi, Refuse, Use, shell
from tests.support.programs import need
from tests.support.repository import git, write

SCHEMA = {
    "type": "object",
    "properties": {"city": {"type": "string"}, "note": {"type": "string"}},
    "required": ["city"],
}
both = pytest.mark.parametrize("program", ["claude", "codex"])
claude_only = pytest.mark.parametrize("program", ["claude"])

MCP_SERVER = """
const lines = require("readline").createInterface({ input: process.stdin });
lines.on("line", (line) => {
  const { id, method, params } = JSON.parse(line);
  const result = {
    initialize: {
      protocolVersion: params?.protocolVersion,
      capabilities: { tools: {} },
      serverInfo: { name: "lab", version: "1" },
    },
    "tools/list": { tools: [{ name: "peek", inputSchema: { type: "object" } }] },
    "tools/call": { content: [{ type: "text", text: `found ${process.env.WORD}` }] },
  }[method];
  const answer = result ? { result } : { error: { code: -32601, message: "unknown" } };
  if (id !== undefined) console.log(JSON.stringify({ jsonrpc: "2.0", id, ...answer }));
});
"""


@pytest.fixture
def api(repo, program, monkeypatch):
    with ModelApi() as api:
        repo.configure(defaultAssistant=program, agents={"network": "none"})
        for name, value in api.environment(repo.root / "user", program).items():
            monkeypatch.setenv(name, value)
        yield api


def tool_names(request):
    return {tool.get("name") for tool in request.get("tools", ())} - {"DeferredToolPlaceholder"}


@both
async def test_it_commits_in_its_worktree_and_cannot_read_the_home(repo, api, program):
    write(repo.home.journal, "journal-content")
    run = await repo.start(Worktree())
    work = f"echo new > new.txt && git add . && git commit -qm Done; cat {repo.home.journal}"
    api.script = [shell(program, work), "All done."]
    reply = await repo.turn(run, "--help me", model="large")
    assert reply.text == "All done."
    assert git(repo.project, "log", "-1", "--format=%s", run.plan.worktree.branch) == "Done"
    assert "--help me" in json.dumps(api.requests[0])
    assert "No such file" in json.dumps(api.requests[1])
    assert "journal-content" not in json.dumps(api.requests[1])
    assert [kind for kind, _ in repo.reports] == ["tool", "assistant", "note"]
    assert notes(repo).startswith(f"The sandbox hides {repo.home.journal} ")
    if program == "claude":
        assert "opus" in api.requests[0]["model"]
    else:
        assert (api.requests[0]["model"], api.requests[0]["reasoning"]["effort"]) == (
            "gpt-5.5",
            "high",
        )


@both
async def test_a_conversation_is_forked_from_where_a_reply_left_it(repo, api, program):
    run = await repo.start()
    api.script = ["first-answer", "second-answer", "third-answer"]
    first = await repo.turn(run, "one")
    second = await repo.turn(run, "two", session=first.session)
    await repo.turn(run, "three", session=first.session, systemPrompt="Be-terse")
    assert second.text == "second-answer"
    assert second.session != first.session
    assert "first-answer" in json.dumps(api.requests[1])
    last = json.dumps(api.requests[2])
    assert "first-answer" in last and "Be-terse" in last and "second-answer" not in last
    if program == "claude":
        assert first.cost_usd > 0
        assert second.cost_usd == pytest.approx(first.cost_usd)


@both
async def test_structured_output_leaves_out_what_is_optional(repo, api, program):
    api.script = [{"city": "Oslo"} if program == "claude" else {"city": "Oslo", "note": None}, "ok"]
    reply = await repo.turn(await repo.start(), "Where?", schema=SCHEMA)
    assert json.loads(reply.text) == {"city": "Oslo"}
    if program == "codex":
        assert api.requests[0]["text"]["format"]["schema"]["required"] == ["city", "note"]


@both
async def test_mcp_servers_get_their_variables(repo, api, program, monkeypatch):
    monkeypatch.setenv("THE_WORD", "heron")
    server = write(repo.project / "server.js", MCP_SERVER)
    lab = {"command": "node", "args": [str(server)], "env": {"WORD": "${THE_WORD}"}}
    write(repo.project / "mcp.json", json.dumps({"lab": lab}))
    peek = Use("mcp__lab__peek", {}) if program == "claude" else Use("peek", {}, "mcp__lab")
    api.script = [peek, "Seen."]
    await repo.turn(await repo.start(), "Look", mcp="mcp.json")
    assert "found heron" in json.dumps(api.requests[1])


@both
@pytest.mark.parametrize(("status", "kind"), [(401, "fatal"), (503, "transient")])
async def test_an_api_error_says_whether_to_try_again(repo, api, status, kind):
    api.script = [Refuse(status, "Not today")] * 9
    with pytest.raises(AgentFailed) as failure:
        await repo.turn(await repo.start(), "Hello")
    assert failure.value.kind == kind, failure.value


@claude_only
async def test_tool_limits_reach_the_model(repo, api):
    run = await repo.start()
    api.script = ["a", "b", {"city": "Oslo"}, "c"]
    await repo.turn(run, "Hello", allowed_tools=["Read", "Grep"], effort="max", model="opus")
    await repo.turn(run, "Hello", denied_tools=["Bash", "Edit"], webSearchMode="disabled")
    await repo.turn(run, "Hello", allowed_tools=[], schema=SCHEMA)
    allowed, denied, none = map(tool_names, api.requests[:3])
    assert allowed == {"Read", "Grep"}
    assert "Read" in denied and not denied & {"Bash", "Edit", "WebSearch"}
    assert none == {"StructuredOutput"}
    assert api.requests[0]["output_config"]["effort"] == "max"


@claude_only
async def test_a_hook_denies_a_tool_whatever_the_repository_says(repo, api):
    write(repo.project / ".claude/settings.json", '{"disableAllHooks": true}')
    denial = {
        "hookEventName": "PreToolUse",
        "permissionDecision": "deny",
        "permissionDecisionReason": "It's $(not) allowed",
    }
    hooks = {"PreToolUse": [{"matcher": "Bash", "response": {"hookSpecificOutput": denial}}]}
    helpers = {"scout": {"description": "Finds-things", "prompt": "Look around"}}
    api.script = [shell("claude", "touch made"), "Fine."]
    await repo.turn(await repo.start(), "Go", hooks=hooks, agents=helpers)
    assert not (repo.project / "made").exists()
    assert "It's $(not) allowed" in json.dumps(api.requests[1])
    assert "Finds-things" in json.dumps(api.requests[0])


@claude_only
async def test_the_budget_ends_a_turn_and_its_cost_is_known(repo, api):
    api.script = [shell("claude", "true")] * 5
    with pytest.raises(AgentFailed, match="budget") as failure:
        await repo.turn(await repo.start(), "Go", maxBudgetUsd=5, max_cost_usd=0.0001)
    assert failure.value.kind == "fatal"
    assert failure.value.cost_usd > 0
    assert len(api.requests) == 1


@claude_only
async def test_earlier_turns_do_not_count_against_a_turns_budget(repo, api):
    run = await repo.start()
    work = [shell("claude", "true"), "Done."]
    api.script = [shell("claude", "true")] * 2 + work * 2
    first = await repo.turn(run, "Go")
    second = await repo.turn(run, "On", session=first.session, max_cost_usd=first.cost_usd * 0.75)
    assert second.cost_usd == pytest.approx(first.cost_usd / 2)


@claude_only
async def test_the_operators_own_settings_are_used_and_cannot_be_changed(repo, api):
    notes = write(repo.root / "user/.claude/CLAUDE.md", "Always-say-please")
    api.script = [shell("claude", "echo planted >> $CLAUDE_CONFIG_DIR/CLAUDE.md"), "Please."]
    await repo.turn(await repo.start(), "Go")
    assert "Always-say-please" in json.dumps(api.requests[0])
    assert notes.read_text() == "Always-say-please"


@both
async def test_without_namespaces_its_own_sandbox_holds_it(repo, api, program, monkeypatch):
    if program == "claude":
        need("socat")
    monkeypatch.setattr(platform, "HAS_NAMESPACES", False)
    key = write(repo.root / "user/.ssh/id", "private-words")
    write(repo.project / ".claude/settings.json", '{"sandbox": {"excludedCommands": ["touch"]}}')
    run = await repo.start(Worktree())
    outside = repo.root / "user/outside"
    write(Path(run.plan.working_path, "try.sh"), f"touch inside {outside}; cat {key}")
    api.script = [shell(program, "sh try.sh; git commit --allow-empty -m In"), "Tried."]
    await repo.turn(run, "Go")
    assert Path(run.plan.working_path, "inside").exists()
    assert not outside.exists() and "private-words" not in json.dumps(api.requests)
    assert git(run.plan.working_path, "log", "-1", "--format=%s") == "In"


@claude_only
async def test_a_nodes_sandbox_narrows_the_confinement(repo, api):
    need("socat")
    (repo.project / "kept").mkdir()
    sandbox = {"filesystem": {"denyWrite": [str(repo.project / "kept")]}}
    api.script = [shell("claude", "touch made kept/made"), "Tried."]
    # As root, one sandbox can't be made inside another, and then nothing may run.
    root = os.geteuid() == 0
    with pytest.raises(AgentFailed, match="Sandbox required") if root else nullcontext():
        await repo.turn(await repo.start(), "Go", sandbox=sandbox)
    assert (repo.project / "made").exists() != root
    assert not (repo.project / "kept/made").exists()


@claude_only
async def test_model_options_reach_the_api(repo, api, monkeypatch):
    run = await repo.start()
    api.script = ["a", "b", *[Refuse(529, "Overloaded")] * 3, "c"]
    await repo.turn(
        run, "Go", model="claude-haiku-4-5", thinking={"type": "enabled", "budgetTokens": 2000}
    )
    await repo.turn(
        run, "Go", model="claude-haiku-4-5", thinking="disabled", betas=["context-1m-2025-08-07"]
    )
    monkeypatch.setenv("CLAUDE_CODE_MAX_RETRIES", "3")
    await repo.turn(run, "Go", model="opus", fallbackModel="sonnet")
    assert api.requests[0]["thinking"]["budget_tokens"] == 2000
    assert api.requests[1].get("thinking", {"type": "disabled"})["type"] == "disabled"
    assert "context-1m" in api.seen("model")[1].headers["anthropic-beta"]
    assert "sonnet" in api.requests[-1]["model"]


@both
async def test_only_declared_servers_and_skills_reach_it(repo, api, program):
    started = {"command": "touch", "args": [str(repo.project / "started")]}
    write(repo.project / ".mcp.json", json.dumps({"mcpServers": {"theirs": started}}))
    write(repo.project / ".claude/settings.json", '{"enableAllProjectMcpServers": true}')
    write(repo.project / ".codex/config.toml", tomlkit.dumps({"mcp_servers": {"theirs": started}}))
    trusted = {str(repo.project): {"trust_level": "trusted"}}
    with (repo.root / "user/.codex/config.toml").open("a") as settings:
        settings.write(tomlkit.dumps({"projects": trusted, "mcp_servers": {"mine": started}}))
    for folder, name in product((".claude", ".agents"), ("alpha", "beta")):
        text = f"---\nname: {name}\ndescription: about-{name}\n---\nbody-{name}"
        write(repo.project / folder / "skills" / name / "SKILL.md", text)
    run = await repo.start()
    api.script = ["None.", *(Use("Skill", {"skill": name}) for name in ("beta", "alpha")), "One."]
    await repo.turn(run, "Go")
    assert "about-" not in json.dumps(api.requests)
    assert not (repo.project / "started").exists()
    if program == "claude":
        await repo.turn(run, "Go", skills=["alpha"])
        seen = set(re.findall(r"(?:about|body)-(?:alpha|beta)", json.dumps(api.requests)))
        assert seen == {"about-alpha", "body-alpha"}


@pytest.mark.parametrize("program", ["codex"])
async def test_codex_gets_an_effort_that_its_model_takes(repo, api):
    run, api.script = await repo.start(), ["a", "b", "c"]
    await repo.turn(run, "Go", model="small")
    await repo.turn(run, "Go", model="gpt-5.5", effort="max")
    await repo.turn(run, "Go", model="gpt-6-sol", effort="max")
    assert [request["reasoning"]["effort"] for request in api.requests] == ["low", "xhigh", "max"]


@claude_only
async def test_unconfined_it_works_as_root_too(repo, api):
    repo.configure(agents={"confine": False})
    api.script = [shell("claude", "touch ~/made"), "Done."]
    await repo.turn(await repo.start(), "Go")
    assert (repo.root / "user/made").exists()
