"""A one-for-one supervisor, after OTP's, with a growing wait in place of giving up.

A tree is made of three kinds of child:

- A `Worker` is one task. If it raises, it is restarted alone. If it returns, it has finished.
- A `Branch` has a fixed list of children. Each is started once the one before it is ready, and they
  stop in reverse, so a child can rely on those before it for as long as it lives.
- A `ManagedBranch` has children that come and go, as a manager decides. They outlive the manager's
  restarts. It has no fixed children, so a name that an operator chose can't meet one of ours.

Every task lives in the supervisor's one nursery, shielded, so that it is cancelled only in its
turn. trio can't kill a task that ignores its cancellation, such as one that waits for a thread.
Such a task is reported once its time is up, and is left behind while the others stop.
"""

from collections.abc import Awaitable, Callable, Iterable, Mapping, Sequence
from functools import partial

import trio

FIRST_WAIT = 0.1
LONGEST_WAIT = 30.0
"""Also how long a child must have lasted for its next wait to be short again."""
READY_WITHIN = 5.0
"""After this, the next child is started anyway."""
STOP_WITHIN = 1.0

Task = Callable[..., Awaitable[object]]
OnFailure = Callable[[str, Exception, float | None], None]
"""Gets the child's path, its error, and the seconds until its restart, if it has one."""


class Supervisor:
    nursery: trio.Nursery

    def __init__(self, root: "Branch", on_failure: OnFailure) -> None:
        self.root = root
        self.on_failure = on_failure
        self.left_behind: set[Worker] = set()
        """Those that outlasted their time to stop, and still live."""

    async def run(self, task_status: trio.TaskStatus[None] = trio.TASK_STATUS_IGNORED) -> None:
        """Start the tree, and stop it when cancelled. This waits even for what was left behind."""
        async with trio.open_nursery() as self.nursery:
            try:
                await self.root.start(self, "")
                task_status.started()
                await trio.sleep_forever()
            finally:
                with trio.CancelScope(shield=True):
                    await self.root.stop()


class _Readiness:
    """A `trio.TaskStatus` that serves each life of a task."""

    def __init__(self) -> None:
        self.known = trio.Event()

    def started(self, value: None = None) -> None:
        self.known.set()


class Worker:
    def __init__(
        self,
        name: str,
        run: Task,
        *,
        restart: bool = True,
        says_ready: bool = False,
        stop_within: float = STOP_WITHIN,
    ) -> None:
        """With `says_ready`, `run` is given a `task_status`, as by `nursery.start`. Without, it is
        ready when it first waits. One that fails before it is ready holds up nobody."""
        self.name = name
        self.path = name
        self.running = True
        """False while it waits to be restarted, or is overdue to stop."""
        self.restarts = 0
        self.last_error: str | None = None
        self._readiness = _Readiness()
        self._run = partial(run, task_status=self._readiness) if says_ready else run
        self._says_ready = says_ready
        self._restart = restart
        self._stop_within = stop_within
        self._scope = trio.CancelScope(shield=True)
        self._ended = trio.Event()
        self._is_alive = False

    @property
    def children(self) -> Sequence["Worker"]:
        return ()

    @property
    def is_alive(self) -> bool:
        return self._is_alive

    async def start(self, supervisor: Supervisor, path: str) -> None:
        if not self._scope.cancel_called:  # The tree may be told to stop while it starts.
            self._spawn(supervisor, path)
            with trio.move_on_after(READY_WITHIN):
                await self._readiness.known.wait()

    async def stop(self) -> None:
        await _stop_together([self])

    def _spawn(
        self, supervisor: Supervisor, path: str, on_end: Callable[["Worker"], None] | None = None
    ) -> None:
        self._supervisor, self.path, self._is_alive = supervisor, path, True
        supervisor.nursery.start_soon(self._live, on_end, name=path)

    async def _live(self, on_end: Callable[["Worker"], None] | None) -> None:
        try:
            with self._scope:
                if not self._says_ready:
                    self._readiness.started()
                await self._run_until_it_returns()
        finally:
            self._is_alive = False
            self._supervisor.left_behind.discard(self)
            self._readiness.started()
            self._ended.set()
            if on_end:
                on_end(self)

    async def _run_until_it_returns(self) -> None:
        wait = FIRST_WAIT
        while True:
            began = trio.current_time()
            try:
                await self._run()
                return
            except Exception as raised:
                error = _innermost(raised)
            if trio.current_time() - began > LONGEST_WAIT:
                wait = FIRST_WAIT
            self._report(error, wait if self._restart else None)
            if not self._restart:
                return
            self._readiness.started()
            await trio.sleep(wait)
            self.running, self.restarts = True, self.restarts + 1
            wait = min(2 * wait, LONGEST_WAIT)

    def _report(self, error: Exception, restart_in: float | None) -> None:
        self.running, self.last_error = False, f"{type(error).__name__}: {error}"
        self._supervisor.on_failure(self.path, error, restart_in)


class Branch:
    running, restarts, last_error = True, 0, None

    def __init__(self, name: str, children: Sequence["Worker | Branch"]) -> None:
        self.name = name
        self._children = children

    @property
    def children(self) -> Sequence["Worker | Branch"]:
        return [child for child in self._children if child.is_alive]

    @property
    def is_alive(self) -> bool:
        return bool(self.children)

    def find(self, path: str) -> "Worker | Branch":
        """A fixed child, by its path from here."""
        name, _, rest = path.partition("/")
        (child,) = (each for each in self._children if each.name == name)
        return child.find(rest) if rest and isinstance(child, Branch) else child

    async def start(self, supervisor: Supervisor, path: str) -> None:
        for child in self._children:
            await child.start(supervisor, f"{path}/{child.name}" if path else child.name)

    async def stop(self) -> None:
        for child in reversed(self._children):
            await child.stop()


class ManagedBranch(Worker):
    """Its own task is its manager, which is given the branch. So its state is the manager's.

    A branch without one is managed by a later sibling. The children all stop at once.
    """

    def __init__(
        self, name: str, manager: Task | None = None, *, stop_within: float = STOP_WITHIN
    ) -> None:
        run = partial(manager, self) if manager else trio.sleep_forever
        super().__init__(name, run, stop_within=stop_within)
        self._workers: dict[Worker, None] = {}
        """Those alive, oldest first."""
        self._reconciled: dict[str, tuple[object, Worker]] = {}

    @property
    def children(self) -> Sequence[Worker]:
        """One for each name: a child that is overdue to stop stands for its replacement too."""
        oldest: dict[str, Worker] = {}
        for worker in self._workers:
            oldest.setdefault(worker.name, worker)
        return list(oldest.values())

    @property
    def is_alive(self) -> bool:
        return self._is_alive or bool(self._workers)

    def names(self) -> set[str]:
        return {worker.name for worker in self._workers}

    def add(self, name: str, run: Task, *, restart: bool = True) -> None:
        self._add(name, run, restart=restart)

    async def reconcile(self, wanted: Mapping[str, tuple[object, Task]]) -> None:
        """Have one child for each name, of the definition beside it. One that has it already is
        not disturbed, nor run again if it has finished. No name is served by two at once."""
        outdated = [
            name
            for name, (definition, _) in self._reconciled.items()
            if name not in wanted or wanted[name][0] != definition
        ]
        await _stop_together([self._reconciled.pop(name)[1] for name in outdated])
        overdue = {each.name: each for each in self.children if each._scope.cancel_called}
        for name, (definition, run) in wanted.items():
            if name not in self._reconciled:
                task = partial(_after, overdue[name]._ended, run) if name in overdue else run
                self._reconciled[name] = definition, self._add(name, task, restart=True)

    async def stop(self) -> None:
        await super().stop()
        await _stop_together(self._workers)

    def _add(self, name: str, run: Task, *, restart: bool) -> Worker:
        worker = Worker(name, run, restart=restart, stop_within=self._stop_within)
        self._workers[worker] = None
        worker._spawn(self._supervisor, f"{self.path}/{name}", self._workers.__delitem__)
        return worker


async def _stop_together(workers: Iterable[Worker]) -> None:
    workers, began = list(workers), trio.current_time()
    for worker in workers:
        worker._scope.cancel()
    for worker in workers:
        if not worker._is_alive or worker in worker._supervisor.left_behind:
            continue
        with trio.move_on_at(began + worker._stop_within):
            await worker._ended.wait()
        if worker._is_alive:
            worker._supervisor.left_behind.add(worker)
            worker._report(TimeoutError(f"Did not stop within {worker._stop_within:g} s"), None)


async def _after(event: trio.Event, run: Task) -> None:
    await event.wait()
    await run()


def _innermost(error: Exception) -> Exception:
    """A nursery wraps even a single failure in a group."""
    while isinstance(error, ExceptionGroup) and len(error.exceptions) == 1:
        error = error.exceptions[0]
    return error
