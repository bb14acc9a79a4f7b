"""What every page has around it, and how a page's form is answered."""

from quart import Response, g

from actors.listeners.console.exchange import context, json_response, root, runtime
from actors.listeners.console.rendering import render
from archond.errors import ArchonError
from archond.operations.admin import health, pausing
from archond.operations.base import Nothing

PAGE = 30
"""How many rows a list shows at once."""
_MOST_CHOICES = 100


async def page(template: str, **values: object) -> Response:
    asking = await health.count_questions(context(), Nothing())
    paused = (await pausing.pause_state(context(), Nothing())).paused
    hang = runtime().keeper.trouble
    values["by_cookie"] = g.get("by_cookie", False)
    return render(template, asking=asking, paused=paused, keeper_trouble=hang, may=_may, **values)


def done(message: str, *, go_to: str | None = None) -> Response:
    """Tells `forms.js` what to say, and which page has the result if the present one has not."""
    return json_response({"message": message, "location": go_to and root() + go_to})


def trigger_choices() -> list[str]:
    """The names to offer in a list's filter. Among more than this, people search instead."""
    names = runtime().triggers.triggers
    return sorted(names) if len(names) <= _MOST_CHOICES else []


def _may(starter_id: str | None = None) -> bool:
    """Whether to offer the buttons for a run, or an admin's. The operations decide again."""
    try:
        g.caller.require("act" if starter_id else "admin")
        g.caller.require_starter(starter_id)
    except ArchonError:
        return False
    return True
