"""The real programs, signed in, against a token service whose refresh tokens work once."""

import base64
import json
import ssl
import time
from contextlib import suppress

import pytest
import trio
import trustme

from tests.support.confined import notes
from tests.support.model_api import ModelApi, shell
from tests.support.repository import write

CLAUDES_TOKEN_HOST = "platform.claude.com"
ACCOUNT = {"chatgpt_account_id": "a", "chatgpt_user_id": "u", "chatgpt_plan_type": "plus"}


def access_token(number, lasts):
    claims = {
        "exp": int(time.time() + lasts),
        "number": number,
        "https://api.openai.com/auth": ACCOUNT,
    }
    return f"e30.{base64.urlsafe_b64encode(json.dumps(claims).encode()).decode().rstrip('=')}.x"


def number_in(headers):
    claims = headers["authorization"].split(".")[1]
    return json.loads(base64.urlsafe_b64decode(f"{claims}=="))["number"]


class Provider(ModelApi):
    """It is also their HTTPS proxy, since Claude Code's token service has a fixed address."""

    def __init__(self, authority):
        super().__init__()
        self.number, self.reused = 1, []
        context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
        authority.issue_cert(CLAUDES_TOKEN_HOST).configure_cert(context)

        def tunnel(handler):
            handler.close_connection = True
            if handler.path != f"{CLAUDES_TOKEN_HOST}:443":
                return handler.send_error(403)
            handler.send_response(200)
            handler.end_headers()
            with suppress(OSError), context.wrap_socket(handler.connection, True) as inner:
                type(handler)(inner, handler.client_address, handler.server)
            return None

        self._server.RequestHandlerClass.do_CONNECT = tunnel

    def respond(self, path, headers, body):
        if path != "/v1/oauth/token":
            if "authorization" in headers and number_in(headers) != self.number:
                return 401, {}, {"error": {"type": "authentication_error", "message": "Revoked"}}
            return super().respond(path, headers, body)
        with self.changed:
            if (given := json.loads(body)["refresh_token"]) != f"refresh-{self.number}":
                self.reused += filter(None, [given])
                return 401, {}, {"error": {"code": "refresh_token_reused"}}
            self.number += 1
        renewed = {
            "access_token": access_token(self.number, 9999),
            "refresh_token": f"refresh-{self.number}",
        }
        return 200, {}, renewed | {"expires_in": 9999, "scope": "user:inference"}


def sign_in(user, program, number, lasts):
    """As the program itself saves a login: by renaming."""
    access, refresh = access_token(number, lasts), f"refresh-{number}"
    if program == "claude":
        expiry = int(time.time() + lasts) * 1000
        tokens = {"accessToken": access, "refreshToken": refresh, "expiresAt": expiry}
        path, login = (
            ".claude/.credentials.json",
            {"claudeAiOauth": tokens | {"scopes": ["user:inference"]}},
        )
    else:
        tokens = {"id_token": access, "access_token": access, "refresh_token": refresh}
        path, login = (
            ".codex/auth.json",
            {
                "tokens": tokens | {"account_id": "a"},
                "last_refresh": "2020-01-01T00:00:00Z",
            },
        )
    (user / path).parent.mkdir(exist_ok=True)
    staged = write(user / "staged", json.dumps(login))
    staged.chmod(0o600)
    return staged.replace(user / path)


@pytest.mark.parametrize("program", ["claude", "codex"])
async def test_a_login_survives_two_runs_at_once_and_the_operator(repo, program, monkeypatch):
    user, authority = repo.root / "user", trustme.CA()
    authority.cert_pem.write_to_path(repo.root / "ca.pem")
    repo.configure(defaultAssistant=program, agents={"network": "none"})
    with Provider(authority) as api:
        variables = api.environment(user, program) | {
            "CLAUDE_CODE_MAX_RETRIES": "2",
            "NODE_EXTRA_CA_CERTS": str(repo.root / "ca.pem"),
            "CODEX_REFRESH_TOKEN_URL_OVERRIDE": f"{api.url}/v1/oauth/token",
        }
        for name in variables.keys() - {"ANTHROPIC_API_KEY", "CODEX_API_KEY"}:
            monkeypatch.setenv(name, variables[name])
        login = sign_in(user, program, 1, lasts=-60)
        api.script = ["One.", "Two."]
        async with trio.open_nursery() as nursery:
            for _ in range(2):
                nursery.start_soon(repo.turn, run := await repo.start(), "Go")
        assert [number_in(call.headers) for call in api.seen("model")] == [2, 2]
        assert "refresh-2" in login.read_text()

        # In the middle of a turn the operator renews it, and then that token runs out too.
        copy = f"${{CLAUDE_CONFIG_DIR:-$CODEX_HOME}}/{login.name}"
        wait = f"""cp {copy} old; touch waiting; while cmp -s {copy} old; do sleep 0.05; done
            grep -r 'refresh-[0-9]' ~ {copy} > found; true"""
        api.script = [shell(program, wait), "Three."]
        async with trio.open_nursery() as nursery:
            nursery.start_soon(repo.turn, run, "Go")
            while not (repo.project / "waiting").exists():
                await trio.sleep(0.02)
            api.number = 3
            sign_in(user, program, 3, lasts=60)
        assert "refresh-4" in login.read_text() and not api.reused
        assert not (repo.project / "found").read_text()
        assert number_in(api.seen("model")[-1].headers) == 4
    assert not notes(repo)
