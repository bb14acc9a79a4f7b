import pytest

from archond.config.environment import step_environment, user_env_file
from archond.config.variables import read_env_file
from archond.errors import ConfigError
from archond.model.binding import Environment
from tests.support.repository import write

TRIGGERS = """
[[bindings]]
name = "b"
cwd = "/"
run = "true"

[[triggers]]
name = "t"
binding = "b"
type = "webhook"
credential = { type = "env", name = "SITE_KEY" }
"""


def environment(repo, user="alice", **plan):
    return step_environment(repo.home, repo.plan(**plan), user)


def test_layers_apply_in_order(repo):
    layers = "ABCDEF"

    def lines(source, start):
        return "".join(f"{name}={source}\n" for name in layers[start:])

    write(repo.home.dotenv, lines("home", 0))
    write(repo.project / ".archon/.env", lines("repository", 1))
    repo.configure_repository(env=dict.fromkeys(layers[2:], "config"))
    write(user_env_file(repo.home, "alice"), lines("user", 3)).chmod(0o600)
    write(repo.project / "site.env", lines("file", 4))
    write(repo.project / ".env", "A=never")
    env = environment(repo, environment=Environment(env_file="site.env", env={"F": "binding"}))
    assert [env[name] for name in layers] == [
        "home",
        "repository",
        "config",
        "user",
        "file",
        "binding",
    ]


def test_a_binding_gets_a_small_base_and_other_runs_their_owners_environment(repo, monkeypatch):
    monkeypatch.setenv("EDITOR", "ed")
    assert environment(repo)["EDITOR"] == "ed"
    env = environment(repo, environment=Environment(path="/opt/bin"))
    assert env.keys() == {"HOME", "USER", "LANG", "PATH", "ARCHON_HOME"}
    assert env["PATH"] == "/opt/bin"


@pytest.mark.parametrize("source", ["process", "home", "env_file"])
def test_our_secrets_are_withheld(repo, monkeypatch, source):
    write(repo.home.triggers, TRIGGERS)
    names = ("SITE_KEY", "DATABASE_URL", "SLACK_BOT_TOKEN", "WEBHOOK_SECRET", "ARCHON_TOKEN")
    given = dict.fromkeys(names, "private") | {"ANY": "whsec_private", "GH_TOKEN": "theirs"}
    if source == "process":
        for name, value in given.items():
            monkeypatch.setenv(name, value)
    else:
        write(repo.home.dotenv, "".join(f"{name}={value}\n" for name, value in given.items()))
    binding = Environment(env_file=str(repo.home.dotenv)) if source == "env_file" else None
    env = environment(repo, environment=binding)
    assert env.keys() & given.keys() == {"GH_TOKEN"}


def test_a_project_keeps_a_database_url_of_its_own(repo, monkeypatch):
    monkeypatch.setenv("DATABASE_URL", "postgresql:///journal")
    binding = Environment(env={"DATABASE_URL": "postgresql:///repo"})
    assert environment(repo, environment=binding)["DATABASE_URL"] == "postgresql:///repo"


def test_a_users_credentials_are_theirs_alone_and_must_be_private(repo):
    path = write(user_env_file(repo.home, "alice"), "ANTHROPIC_API_KEY=dummy")
    path.chmod(0o640)
    with pytest.raises(ConfigError, match="chmod 600"):
        environment(repo)
    path.chmod(0o600)
    assert environment(repo)["ANTHROPIC_API_KEY"] == "dummy"
    assert "ANTHROPIC_API_KEY" not in environment(repo, "bob")


def test_a_missing_env_file_is_an_error(repo):
    with pytest.raises(ConfigError, match=r"gone\.env does not exist"):
        environment(repo, environment=Environment(env_file="gone.env"))


def test_an_env_file_is_read_as_written(tmp_path):
    path = tmp_path / ".env"
    path.write_bytes("A=1\r\n\r\n# note\r\nexport B='$HOME ${A} é'\r\nC=\r\n".encode("utf-8-sig"))
    assert read_env_file(path) == {"A": "1", "B": "$HOME ${A} é", "C": ""}


def test_a_bad_line_is_given_by_number_and_never_quoted(tmp_path):
    with pytest.raises(ConfigError, match=r"\.env:4 ") as failure:
        read_env_file(write(tmp_path / ".env", "A=1\n\n\nKEY='private\n"))
    assert "private" not in str(failure.value)
