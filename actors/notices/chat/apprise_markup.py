"""Keeping a job's text from becoming markup, in each service that Apprise reaches.

Told that a body is plain text, Apprise escapes it for the services that it knows to read HTML or
Markdown. That leaves two gaps. Many chats that it takes for plain text render Markdown anyway, and
no escape stops `@everyone`. So only the services that are known to show text as it is get it
unchanged. For all others, whatever could mention, link or embed is broken by an invisible space.
"""

import re
from typing import NamedTuple

from apprise import NotifyBase, NotifyFormat

from actors.notices.chat.plugin import PlainNotice
from archond.model.alert_wording import MAX_DETAIL_CHARACTERS, shortened
from archond.notices.wording import clipped
from archond.text import printable

# Services go by the name of their class in Apprise, without its `Notify`.
MAIL = frozenset(
    {"Email", "Brevo", "MailerSend", "Mailgun", "Office365", "Postmark", "Resend", "SES", "SMTP2Go"}
)
AS_IT_IS = MAIL | {"Form", "Gotify", "JSON", "MQTT", "Ntfy", "Pushover", "RSyslog", "Syslog", "XML"}
CODE_BLOCKS = frozenset(
    {"Discord", "Fluxer", "GoogleChat", "Guilded", "Mattermost", "NextcloudTalk", "Revolt"}
    | {"RocketChat", "Ryver", "Zulip"}
)
"""These render a Markdown of their own, which Apprise does not escape. Text goes in as code."""

_GAP = "\N{ZERO WIDTH SPACE}"
_ACTIVE = re.compile(
    r"""
      (?<![A-Za-z0-9])@(?=\S) | @(?=everyone|here|room|channel|all\b)  # A mention
    | <(?=[^\s<])                                                      # A tag, mention or link
    | \](?=[(\[:])                                                     # A link or a picture
    | \{(?=[{%])                                                       # A template
    | `(?=`)                                                           # The end of a code block
    """,
    re.VERBOSE,
)
_FRAME = 16
"""Room for line breaks, and the marks of code."""
_LEAST_TEXT = 40


class Rendered(NamedTuple):
    title: str
    body: str
    body_format: NotifyFormat | None
    """None keeps Apprise from converting the body."""


def name_of(service: NotifyBase) -> str:
    return type(service).__name__.removeprefix("Notify")


def as_text(service: NotifyBase, message: PlainNotice) -> Rendered:
    name, link = name_of(service), message.link
    # A mail reader decodes `=?utf-8?…?=` in a subject, and so does ntfy in a title.
    title = " ".join(clipped(message.title, 250).split()).replace("=?", f"={_GAP}?")
    text = printable(message.text.replace("\r\n", "\n"))
    if message.tone != "question" and name not in MAIL:
        text = shortened(text, MAX_DETAIL_CHARACTERS)
    if name not in AS_IT_IS:
        title, text = (_ACTIVE.sub(rf"\g<0>{_GAP}", each) for each in (title, text))

    room = service.body_maxlen - len(title) - _FRAME
    if room - len(link) < _LEAST_TEXT:  # In a text message, the reason is worth more.
        link = ""
    text = shortened(text, max(room - len(link), _LEAST_TEXT))
    if name in CODE_BLOCKS:
        heading = "`{}`".format(title.replace("`", "'"))
        return Rendered("", _lines(heading, text and f"```\n{text}\n```", link), None)
    return Rendered(title, _lines(text, link) or title, NotifyFormat.TEXT)


def _lines(*parts: str) -> str:
    return "\n".join(filter(None, parts))
