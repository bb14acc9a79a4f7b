"""E-mail and the other services of Apprise. A destination is the variable that holds a URL."""

import logging
import re
from functools import partial
from urllib.parse import unquote

import apprise
import trio
from apprise import AppriseAsset, NotifyBase, NotifyLogEntry, NotifyType, OverflowMode

from actors.notices.chat.apprise_markup import as_text
from actors.notices.chat.plugin import PlainNotice, Plugin, plain_notice, setting
from archond.notices.errors import Undelivered
from archond.notices.protocol import Check, Empty, Post, Posted, Text
from archond.notices.rpc import REPLY_SECONDS
from archond.notices.wording import clipped

_TYPES = {
    "trouble": NotifyType.FAILURE,
    "question": NotifyType.WARNING,
    "recovery": NotifyType.SUCCESS,
    "news": NotifyType.INFO,
}
_SEND_SECONDS = REPLY_SECONDS - 5
"""Or one slow service would get the process killed, with the sends of all other routes."""
_BETWEEN = r"[/:@#,;\s]|[?&]\w+="
"""What parts a URL."""
_OWN_AUTHORITY = "to trust your own, name it in SSL_CERT_FILE for mail, or else REQUESTS_CA_BUNDLE"


class Apprise(Plugin):
    async def start(self, nursery: trio.Nursery) -> None:
        # Its log quotes parts of URLs. We take a send's reasons from the result, and mask them.
        logger = logging.getLogger("apprise")
        logger.propagate = False
        logger.setLevel(logging.DEBUG)
        self._asset = AppriseAsset(
            app_id="archond",
            app_desc="archond",
            app_url=setting("ARCHON_CONSOLE_URL"),
            # Or readers' apps would fetch Apprise's pictures from GitHub.
            image_url_mask="",
            image_url_logo="",
            # A redirect turns a POST into a GET, which succeeds with nothing delivered.
            http_redirects=False,
        )
        self._services: dict[str, NotifyBase] = {}

    async def check(self, check: Check) -> Empty:
        await trio.to_thread.run_sync(self._service, check.destination)
        return Empty()

    async def post(self, post: Post) -> Posted:
        await trio.to_thread.run_sync(self._notify, post.destination, plain_notice(post.notice))
        return Posted()

    async def send(self, text: Text) -> Empty:
        await trio.to_thread.run_sync(self._notify, text.conversation_id, plain_notice(text))
        return Empty()

    def _service(self, variable: str) -> NotifyBase:
        """Kept, since a service remembers its sign-in and its rate limit."""
        if variable not in self._services:
            refusal = partial(Undelivered, retryable=False)
            found = apprise.Apprise(asset=self._asset)
            if not found.add(setting(variable)):
                raise refusal(
                    f"{variable} holds no URL that Apprise can use",
                    hint="see its service in Apprise's documentation, and percent-encode passwords",
                )
            if len(found) > 1:  # If one of them failed, each retry would repeat the others.
                raise refusal(f"{variable} holds several URLs", hint="give each its own route")
            if found[0].overflow_mode == OverflowMode.UPSTREAM:
                found[0].overflow_mode = OverflowMode.TRUNCATE  # Escaping makes a text longer.
            self._services[variable] = found[0]
        return self._services[variable]

    def _notify(self, variable: str, message: PlainNotice) -> None:
        service = self._service(variable)
        title, body, body_format = as_text(service, message)
        with apprise.Apprise(service, asset=self._asset).notify(
            body,
            title,
            _TYPES[message.tone],
            body_format,
            timeout=_SEND_SECONDS,
            log_level=logging.DEBUG,
        ) as result:
            if result:
                return
            entries = list(result.logs())
        said = " ".join(dict.fromkeys(filter(None, map(_reason_in, entries))))
        reason = without_parts_of(setting(variable), " ".join(said.split()))
        # A result is for the whole URL. Only the log tells of each recipient.
        some = any(each.level == "INFO" and each.message.startswith("Sent") for each in entries)
        outcome = "did not reach all its recipients" if some else "did not take it"
        raise Undelivered(
            clipped(f"{service.service_name} {outcome}. {reason}".strip(), 500),
            hint=_OWN_AUTHORITY if "certificate verify failed" in said else None,
            reached_some=some,
        )


def _reason_in(entry: NotifyLogEntry) -> str | None:
    """A warning only says that a connection failed. Why it did is among the debugging lines."""
    if entry.message.startswith("Socket Exception: "):
        cause = entry.message.partition(": ")[2]
        if reply := re.fullmatch(r"\((\d{3}), b['\"](.*)['\"](?:, '.*')?\)", cause):  # smtplib's
            return f"(the server answered {reply[1]} {reply[2]})"
        innermost = re.search(r"\[(?:Errno -?\d+|SSL: \w+)\] ([^\"'()]+)", cause)
        return innermost[1] if innermost else cause
    return entry.message if entry.level in ("WARNING", "ERROR") else None


def without_parts_of(url: str, text: str) -> str:
    """Any part of a URL can be its secret: a token stands as the host, the user or the path."""
    written = url.partition("://")[2]
    parts = {part for form in (written, unquote(written)) for part in re.split(_BETWEEN, form)}
    hidden = sorted((part for part in parts if len(part) >= 3), key=len, reverse=True)
    # A short part counts only as a word, or `ops` would leave holes in `stops`.
    patterns = [re.escape(p) if len(p) >= 8 else rf"\b{re.escape(p)}\b" for p in hidden]
    return re.sub("|".join(patterns), "…", text, flags=re.IGNORECASE) if patterns else text
