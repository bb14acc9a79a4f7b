"""Templates and their filters. Every value is escaped."""

import re
from functools import cache
from pathlib import Path
from urllib.parse import urlencode

from jinja2 import Environment, FileSystemLoader, StrictUndefined
from markupsafe import Markup, escape
from quart import Response, request

from actors.listeners.console import times, words
from actors.listeners.console.assets import asset_url
from actors.listeners.console.exchange import root
from actors.listeners.console.folding import fold
from archond import clock
from archond.model.alert_wording import shortened
from archond.model.signal import visibly
from archond.model.values import as_text
from archond.text import gist, printable

_TIMESTAMP = re.compile(clock.TIMESTAMP_PATTERN)
_ORDINARY_WORD = re.compile(r"(?!archon)[a-z']+[,:;]?( |$)")
_MENTION = re.compile(r"\b(run|request) ([0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12})\b")


def render(template: str, status: int = 200, /, **values: object) -> Response:
    page = _environment().get_template(f"{template}.html").render(values, root=root())
    return Response(page, status, content_type="text/html; charset=utf-8")


@cache
def _environment() -> Environment:
    environment = Environment(
        loader=FileSystemLoader(Path(__file__).with_name("templates")),
        autoescape=True,
        auto_reload=False,
        finalize=_shown,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.globals.update(asset=asset_url, here=_here, to=_to, took=times.took)
    environment.filters.update(
        as_text=as_text,
        breakable=_breakable,
        brief=_brief,
        cause=words.cause,
        concern=words.concern,
        explained=_explained,
        fold=fold,
        gist=_gist,
        origin=_origin,
        reason=words.reason,
        relative=times.relative,
        sentence=_sentence,
        span=times.span,
        timed=_timed,
        visibly=visibly,
    )
    return environment


def _shown(value: object) -> object:
    """Control characters and those that reorder text are spelled out, as on a terminal."""
    return printable(value.replace("\r\n", "\n")) if type(value) is str else value


def _to(path: str, /, **query: object) -> str:
    kept = urlencode({name: value for name, value in query.items() if value})
    return root() + path + (f"?{kept}" if kept else "")


def _here(**changes: object) -> str:
    return _to(request.path, **(request.args.to_dict() | changes))


def _origin(source: str | None) -> str:
    """A trigger's source is `trigger:HOST/NAME`, and people know it by its name."""
    if source and source.startswith("trigger:"):
        return source.rpartition("/")[2]
    return source or "by hand"


def _gist(error: str, length: int = 500) -> str:
    """Its start says what failed, and its end says why."""
    return shortened(gist(error), length)


def _sentence(text: str) -> str:
    """Begins with a capital, unless its first word is our name, a file's or a key's."""
    return text[0].upper() + text[1:] if _ORDINARY_WORD.match(text) else text


def _breakable(text: str) -> Markup:
    """Lets a path or an address wrap at its slashes."""
    return Markup("/<wbr>").join(str(_shown(text)).split("/"))


def _brief(text: str) -> str:
    return _MENTION.sub(lambda mention: f"{mention[1]} {mention[2][:8]}", text)


def _timed(text: str) -> Markup:
    """Our explanations give times in UTC, which the browser then shows in the reader's zone."""
    shown = r'<time datetime="\g<0>" data-show="short">\g<0></time>'
    return Markup(_TIMESTAMP.sub(shown, str(escape(printable(text)))))


def _explained(text: str) -> Markup:
    """Our explanations put commands in backticks, and name runs and requests by their ids."""

    def link(mention: re.Match[str]) -> str:
        target = _to(f"/{'runs' if mention[1] == 'run' else 'receipts'}/{mention[2]}")
        return str(Markup('<a href="{}">{}</a>').format(target, _brief(mention[0])))

    parts = re.split(r"`([^`]+)`", str(_timed(text)))
    return Markup(
        "".join(
            f"<code>{part}</code>" if index % 2 else _MENTION.sub(link, part)
            for index, part in enumerate(parts)
        )
    )
