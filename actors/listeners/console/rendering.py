"""Templates, and the words for times and sizes in them. Every value is escaped."""

import re
import time
from functools import cache
from pathlib import Path
from urllib.parse import urlencode

from jinja2 import Environment, FileSystemLoader, StrictUndefined
from markupsafe import Markup, escape
from quart import Response, request

from actors.listeners.console import words
from actors.listeners.console.assets import asset_url
from actors.listeners.console.exchange import root
from actors.listeners.console.folding import fold
from archond import clock
from archond.model.alert_wording import shortened
from archond.model.signal import visibly
from archond.model.values import as_text
from archond.text import gist, printable

_UNITS = (("d", 86400), ("h", 3600), ("min", 60), ("s", 1))
_ROUGH_UNITS = (("d", 86400, 3), ("h", 3600, 2), ("min", 60, 1))
"""Each with how many of it there must be, so that 34 hours are not called a day."""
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
    environment.globals.update(asset=asset_url, here=_here, to=_to, took=took)
    environment.filters.update(
        as_text=as_text,
        brief=_brief,
        cause=words.cause,
        concern=words.concern,
        explained=_explained,
        fold=fold,
        gist=_gist,
        origin=_origin,
        reason=words.reason,
        relative=_relative,
        sentence=_sentence,
        span=span,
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


def span(seconds: float) -> str:
    """Such as `40 ms`, `2.5 s` or `3 h 20 min`."""
    if seconds < 10:
        return f"{max(0, seconds) * 1000:.0f} ms" if seconds < 1 else f"{seconds:.1f} s"
    parts: list[str] = []
    left = int(seconds)
    for unit, length in _UNITS:
        count, left = divmod(left, length)
        if count or parts:
            parts.append(f"{count} {unit}" if count else "")
    return " ".join(parts[:2]).strip()


def took(worked: float | None, start: clock.Timestamp, end: clock.Timestamp) -> float:
    """A run's time at work. For one that ended under 0.1.0, only its start and end are known."""
    return clock.seconds(end) - clock.seconds(start) if worked is None else worked


def _relative(moment: clock.Timestamp) -> str:
    ahead = clock.seconds(moment) - time.time()
    if abs(ahead) < 60:
        return "within a minute" if ahead > 1 else "just now"
    unit, length, _ = next(each for each in _ROUGH_UNITS if abs(ahead) >= each[1] * each[2])
    rough = f"{abs(ahead) / length:.0f} {unit}"
    return f"in {rough}" if ahead > 0 else f"{rough} ago"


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
