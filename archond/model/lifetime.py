"""Asking a daemon to stop or to restart. The two sides may be of different versions."""

from typing import Literal

from archond.model.base import View

StepsAtStop = Literal["leave", "wait", "cancel"]


class StopDaemon(View, frozen=True):
    steps: StepsAtStop = "leave"
    exit_status: int = 0
    """How a service's manager is told that the daemon is meant to stay stopped."""


class RestartDaemon(View, frozen=True):
    command: list[str] | None = None
    """By default, the installed program with the arguments that the daemon was started with."""
    variables: dict[str, str | None] = {}
    """Changes to the environment that it was started with. A null removes a variable."""


class Departure(View, frozen=True):
    """The daemon's answer to a stop or a restart, which it gives before it goes."""

    steps: int | None
    """How many are running. None if the journal did not say in time."""
