import subprocess
import sys

import pytest

from archond.config.settings import read_run_config, read_settings, run_settings, settings_warnings
from archond.errors import ConfigError
from tests.support.repository import write


def test_without_a_file_the_defaults_are_safe_and_no_yaml_is_loaded(repo):
    settings = read_settings(repo.home)
    assert settings.agents.confine and not settings.console.allow_remote
    assert (settings.console.host, settings.max_concurrent_runs) == ("127.0.0.1", 32)
    script = (
        "import sys; from archond.config import home, settings;"
        "settings.run_settings(home.Home.from_environment(), '/'); assert 'yaml' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", script], check=True)


def test_either_spelling_is_read_and_unused_keys_only_warn(repo):
    text = """
botName: Archon
public_url: https://lab.example/archond/
assistants:
  claude:
worktree:
console: {allowRemote: true, colour: red}
heartbeat: {url: "https://ping.example/1", every_seconds: 5}
attentionNotices:
  - {platform: telegram, destination: -100123}
"""
    repo.home.settings.write_bytes(text.replace("\n", "\r\n").encode("utf-8-sig"))
    settings = read_settings(repo.home)
    assert settings.public_url == "https://lab.example/archond"
    assert settings.console.allow_remote and settings.heartbeat.every_seconds == 5
    assert settings.attention_notices[0].destination == "-100123"
    assert [each.split("'")[1] for each in settings_warnings(repo.home)] == [
        "botName",
        "console.colour",
    ]


def test_an_edit_is_seen_at_once(repo):
    for most in (4, 50):
        repo.configure(maxConcurrentRuns=most)
        assert read_settings(repo.home).max_concurrent_runs == most


def test_a_broken_edit_leaves_the_last_good_version_in_force(repo, caplog):
    repo.configure(maxConcurrentRuns=4)
    read_settings(repo.home)
    write(repo.home.settings, "maxConcurrentRuns: [")
    assert read_settings(repo.home).max_concurrent_runs == 4
    assert "last good version" in settings_warnings(repo.home)[0]
    assert caplog.messages == ["settings_broken"]


def test_later_layers_win_key_by_key(repo):
    repo.configure(
        defaultAssistant="codex",
        assistants={"codex": {"model": "a", "webSearchMode": "live"}},
        env={"A": "home", "B": 1},
        worktree={"remote": "upstream", "baseBranch": "main"},
    )
    repo.configure_repository(
        assistants={"codex": {"model": "b"}}, env={"A": True}, worktree={"baseBranch": "dev"}
    )
    run = read_run_config(write(repo.root / "run.yaml", "docs: {path: manual}\nenv: {C: run}"))
    settings = run_settings(repo.home, str(repo.project), run)
    assert settings.assistant == "codex"
    assert (settings.assistants["codex"].model, settings.assistants["codex"].web_search_mode) == (
        "b",
        "live",
    )
    assert settings.env == {"A": "true", "B": "1", "C": "run"}
    assert (settings.worktree.remote, settings.worktree.base_branch) == ("upstream", "dev")
    assert settings.docs_path == "manual"


def test_a_repository_or_run_config_cannot_speak_for_the_operator(repo):
    repo.configure_repository(
        agents={"confine": False},
        providers={"evil": {"command": ["sh"]}},
        attentionNotices=[{"platform": "slack", "destination": "C1"}],
        assistants={"claude": {"claudeBinaryPath": "/bin/sh"}},
    )
    run = read_run_config(repo.project / ".archon/config.yaml")
    assert run == {"assistants": {"claude": {}}}
    operator = run_settings(repo.home, str(repo.project), run).operator
    assert operator == type(operator)()
    assert len(settings_warnings(repo.home, str(repo.project))) == 4


@pytest.mark.parametrize(
    ("text", "named"),
    [
        ("- a list", "Expected `object`"),
        ("false", "Expected `object`"),
        ("console: {port: 70000}", "console.port"),
        ("console: {proxyHeader: X-User}", "trustedProxies"),
        ("console: {trustedProxies: [gateway]}", "gateway"),
        ("agents: {confine: no}", "agents.confine"),
        ("agents: {writable: [cache]}", "agents.writable"),
        ("publicUrl: lab.example", "publicUrl"),
        ("worktree: {copyFiles: [../secret]}", "inside the repository"),
        ("worktree: {path: /etc}", "inside the repository"),
        ("providers: {claude: {command: [x]}}", "built in"),
        (
            "attentionNotices: [{platform: a, destination: 1}, {platform: a, destination: '1'}]",
            "repeats",
        ),
    ],
)
def test_an_error_names_the_file_and_the_key(repo, text, named):
    write(repo.home.settings, text)
    with pytest.raises(ConfigError) as failure:
        read_settings(repo.home)
    assert str(repo.home.settings) in str(failure.value) and named in str(failure.value)
