"""A one-for-one supervisor, after OTP's, with a growing wait in place of giving up.

Children are data. They start in order and stop in reverse; one that raises is restarted alone,
and one that returns has finished.
"""

from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass, field
from functools import partial

import trio

FIRST_WAIT = 0.1
LONGEST_WAIT = 30.0
"""Also how long a child must have lasted for its next wait to be short again."""

Task = Callable[[], Awaitable[object]]
OnFailure = Callable[[str, Exception, float | None], None]
"""Gets the child's path, its error, and the seconds until its restart, if it has one."""


@dataclass(frozen=True)
class Worker:
    name: str
    run: Task
    restart: bool = True


@dataclass(frozen=True)
class Branch:
    name: str
    children: Sequence["Worker | Branch"] = ()
    manager: Callable[["Supervisor"], Awaitable[object]] | None = None
    """A child that starts and stops siblings as it sees fit. They outlive its restarts."""


@dataclass(eq=False)
class Child:
    name: str
    branch: "Supervisor | None" = None
    running: bool = True
    restarts: int = 0
    last_error: str | None = None
    # Shielded, so that only its supervisor stops it, and in its turn.
    scope: trio.CancelScope = field(default_factory=partial(trio.CancelScope, shield=True))
    ended: trio.Event = field(default_factory=trio.Event)


class Supervisor:
    _nursery: trio.Nursery

    def __init__(self, branch: Branch, on_failure: OnFailure, path: str = "") -> None:
        self._branch = branch
        self._on_failure = on_failure
        self._path = path
        self._fixed: dict[Child, None] = {}
        self._managed: dict[Child, None] = {}

    @property
    def children(self) -> list[Child]:
        return [*self._fixed, *self._managed]

    async def run(self, task_status: trio.TaskStatus[None] = trio.TASK_STATUS_IGNORED) -> None:
        async with trio.open_nursery() as self._nursery:
            try:
                for spec in self._branch.children:
                    if isinstance(spec, Branch):
                        below = Supervisor(spec, self._on_failure, f"{self._path}{spec.name}/")
                        self._spawn(self._fixed, Child(spec.name, below), below.run, restart=True)
                    else:
                        self._spawn(self._fixed, Child(spec.name), spec.run, restart=spec.restart)
                if manager := self._branch.manager:
                    self._spawn(self._fixed, Child("manager"), partial(manager, self), restart=True)
                task_status.started()
                await trio.sleep_forever()
            finally:
                with trio.CancelScope(shield=True):
                    for child in reversed(list(self._fixed)):
                        await _stop([child])
                    await _stop(list(self._managed))

    def start(self, name: str, run: Task, *, restart: bool = True) -> None:
        self._spawn(self._managed, Child(name), run, restart=restart)

    async def stop(self, name: str) -> None:
        await _stop([child for child in self.children if child.name == name])

    def names(self) -> set[str]:
        return {child.name for child in self._managed}

    def below(self, name: str) -> "Supervisor":
        return next(child.branch for child in self._fixed if child.name == name and child.branch)

    async def wait_for_managed(self) -> None:
        while self._managed:
            await next(iter(self._managed)).ended.wait()

    def _spawn(self, among: dict[Child, None], child: Child, run: Task, *, restart: bool) -> None:
        among[child] = None
        self._nursery.start_soon(
            self._keep, among, child, run, restart, name=self._path + child.name
        )

    async def _keep(self, among: dict[Child, None], child: Child, run: Task, restart: bool) -> None:
        wait = FIRST_WAIT
        try:
            with child.scope:
                while True:
                    started = trio.current_time()
                    try:
                        await run()
                        return
                    except Exception as raised:
                        error = _innermost(raised)
                    if trio.current_time() - started > LONGEST_WAIT:
                        wait = FIRST_WAIT
                    self._on_failure(self._path + child.name, error, wait if restart else None)
                    if not restart:
                        return
                    child.running, child.last_error = False, f"{type(error).__name__}: {error}"
                    await trio.sleep(wait)
                    child.running, child.restarts = True, child.restarts + 1
                    wait = min(2 * wait, LONGEST_WAIT)
        finally:
            del among[child]
            child.ended.set()


async def _stop(children: Sequence[Child]) -> None:
    for child in children:
        child.scope.cancel()
    for child in children:
        await child.ended.wait()


def _innermost(error: Exception) -> Exception:
    """A nursery wraps even a single failure in a group."""
    while isinstance(error, ExceptionGroup) and len(error.exceptions) == 1:
        error = error.exceptions[0]
    return error
