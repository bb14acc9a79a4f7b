"""Lending the operator's login to an agent, without ever spending it.

A refresh token works once. Whoever uses it must save its successor where the operator's own
program looks, and two who use it at once log the operator out. So the agent gets a copy
without that token, and nothing ever comes back from the sandbox. When the access token is about to
expire, the warden has the provider's own program renew the real login, outside, as it would for the
operator. Wardens take turns at that. The copy follows the real file, whoever renewed it.
"""

import base64
import fcntl
import json
import os
import signal
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

_RENEW_WITHIN = 295
"""Seconds before expiry. Both programs renew within five minutes of it, and no earlier."""
_LOOK_EVERY = 0.25
_RETRY_AFTER = 30
_RENEWAL_SECONDS = 60


class Login(NamedTuple):
    provider: str
    real: str
    copy: str
    renew: list[str]
    """A command that renews `real` if that is due, and costs nothing."""
    env: dict[str, str]


class Lender:
    def __init__(self, login: Login, note: Callable[[str], None]) -> None:
        self._login, self._note = login, note
        self._lent: bytes | None = None
        self._next_try = 0.0
        self._busy = threading.Lock()

    def watch(self) -> None:
        while True:
            time.sleep(_LOOK_EVERY)
            self.look()

    def finish(self) -> None:
        """Wait for a renewal that is under way."""
        self._busy.acquire()

    def look(self) -> None:
        # A file that is half written, or gone, leaves the copy as it is.
        with self._busy, suppress(OSError, ValueError, LookupError, TypeError, AttributeError):
            if self._is_due() and time.monotonic() >= self._next_try:
                self._renew()
            if (lent := json.dumps(self._read()[0]).encode()) != self._lent:
                replace_file(Path(self._login.copy), lent)
                self._lent = lent

    def _read(self) -> tuple[dict[str, Any], float | None]:
        saved = json.loads(Path(self._login.real).read_bytes())
        return _READERS[self._login.provider](saved)

    def _is_due(self) -> bool:
        expiry = self._read()[1]
        return expiry is not None and expiry - time.time() < _RENEW_WITHIN

    def _renew(self) -> None:
        import subprocess

        login = self._login
        folder = os.open(Path(login.real).parent, os.O_RDONLY)
        # The program inherits this, so that a cancelled turn does not stop it before it has saved.
        mask = signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGTERM, signal.SIGINT})
        try:
            fcntl.flock(folder, fcntl.LOCK_EX)
            if self._is_due():
                with suppress(subprocess.TimeoutExpired):
                    subprocess.run(
                        login.renew,
                        cwd=Path(login.real).parent,
                        env=login.env,
                        stdin=subprocess.DEVNULL,
                        stdout=subprocess.DEVNULL,
                        stderr=subprocess.DEVNULL,
                        timeout=_RENEWAL_SECONDS,
                    )
        finally:
            os.close(folder)
            signal.pthread_sigmask(signal.SIG_SETMASK, mask)
        if self._is_due():
            self._next_try = time.monotonic() + _RETRY_AFTER
            self._note(f"{login.provider} could not renew your login (run it, and sign in again)")


def replace_file(path: Path, content: bytes) -> None:
    """In a folder that an agent can write, so no link there is followed."""
    staged = path.with_name(f".{os.urandom(8).hex()}")
    with os.fdopen(os.open(staged, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600), "wb") as file:
        file.write(content)
    staged.replace(path)


def _of_claude(saved: dict[str, Any]) -> tuple[dict[str, Any], float | None]:
    """The file also holds the logins of the operator's MCP servers."""
    tokens = saved["claudeAiOauth"]
    expiry = tokens.get("refreshToken") and tokens.get("expiresAt")
    return {"claudeAiOauth": tokens | {"refreshToken": ""}}, expiry / 1000 if expiry else None


def _of_codex(saved: dict[str, Any]) -> tuple[dict[str, Any], float | None]:
    if not (tokens := saved.get("tokens")):
        return saved, None
    expiry = None
    with suppress(ValueError, LookupError):
        claims = tokens["access_token"].split(".")[1]
        expiry = json.loads(base64.urlsafe_b64decode(f"{claims}=="))["exp"]
    return saved | {"tokens": tokens | {"refresh_token": ""}}, expiry


_READERS = {"claude": _of_claude, "codex": _of_codex}
"""Each gives what may be lent, and when that expires."""
