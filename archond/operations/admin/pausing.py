"""Keeping every host from starting anything, for a while or until further notice."""

from archond.journal import global_pause
from archond.model.base import Strict, View
from archond.model.duration import asked_seconds
from archond.model.global_pause import GlobalPause
from archond.operations.base import Context, Nothing, operation


class BeginPause(Strict, frozen=True):
    for_: str | None = None
    """A duration. Without one, it lasts until it is ended."""


class PauseState(View, frozen=True):
    paused: GlobalPause | None


@operation("pause.begin", "admin")
async def pause(context: Context, request: BeginPause) -> PauseState:
    """Go on recording signals, and start nothing. What is running goes on."""
    seconds = asked_seconds("for", request.for_)
    return PauseState(await context.runtime.commit(lambda tx: global_pause.begin(tx, seconds)))


@operation("pause.end", "admin")
async def unpause(context: Context, request: Nothing) -> PauseState:
    """End a pause, and start what has waited."""
    await context.runtime.commit(global_pause.end)
    return PauseState(None)


@operation("pause.get", "read")
async def pause_state(context: Context, request: Nothing) -> PauseState:
    """Whether archond is paused, and until when."""
    return PauseState(await context.runtime.read(global_pause.current))
