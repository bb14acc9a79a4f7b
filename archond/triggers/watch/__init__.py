"""A watch fires when the files under a path have changed and are finished."""

from collections.abc import Collection

from archond.config.binding_table import BindingTable
from archond.config.home import Home
from archond.errors import Invalid
from archond.journal.store import Work
from archond.journal.triggers import Progress
from archond.model.signal import Signal
from archond.triggers.bound import BoundTrigger
from archond.triggers.interface import Clues, SampleEvent
from archond.triggers.runtime import LoopRuntime, TriggerRuntime
from archond.triggers.watch.memory import WatchMemory
from archond.triggers.watch.settings import WatchSettings


class Watch(WatchSettings, frozen=True):
    @classmethod
    def clues(cls) -> Clues:
        return Clues(("path",), "--path")

    def in_words(self) -> str:
        return f"On each file in {self.path}" if self.each else f"On changes to {self.path}"

    def revision_settings(self) -> object:
        return self.path, self.recursive, self.include, self.ignore

    def check_binding(self, binding: BindingTable) -> None:
        drops_requests = binding.overlap in ("skip", "latest")
        if self.each and drops_requests and binding.per not in self.inputs_with_the_file():
            raise ValueError(
                f"with `each`, overlap = {binding.overlap!r} would drop files: use 'queue'"
            )

    def check_fired_by_hand(self, given: Collection[str]) -> None:
        # With an empty path, `cd "$INPUTS_PATH" && rm *` would empty the binding's own folder.
        if self.each and (absent := [n for n in self.inputs_with_the_file() if n not in given]):
            raise Invalid(
                f"The trigger {self.name!r} runs for one file at a time, and none was given",
                hint=f"`touch` a file in {self.path}, or pass {absent[0]!r} with --inputs",
            )

    def lacks(self, progress: Progress) -> list[str]:
        return progress.recall(WatchMemory).lacks if progress.revision == self.revision else []

    def check_ready(self, home: Home) -> None:
        from archond.triggers.watch.tree import Tree

        Tree(self, home.path)

    def needed_paths(self) -> list[str]:
        return [self.path]

    def sample_signals(
        self, home: Home, bound: BoundTrigger, event: SampleEvent, now: float
    ) -> list[Signal]:
        from archond.triggers.watch.tree import Tree

        tree = Tree(self, home.path)
        return [bound.signal(tree.describe_one("example") if self.each else tree.describe({}))]

    async def run(self, runtime: LoopRuntime, bound: BoundTrigger) -> None:
        from archond.triggers.watch.loop import WatchLoop

        await WatchLoop(runtime, bound, self).run()

    def has_started(self, progress: Progress) -> bool:
        return progress.seen is not None

    async def start_without_daemon(self, runtime: TriggerRuntime, bind: Work[BoundTrigger]) -> None:
        """List the files now, so that what changes before a daemon starts still fires."""
        from archond.triggers.watch.known_files import save_baseline
        from archond.triggers.watch.survey import Survey

        bound = await runtime.commit(bind)
        if not self.has_started(progress := await runtime.commit(bound.progress)):
            known = progress.recall(WatchMemory).mounts_of(self.path)
            survey = await runtime.offload(lambda: Survey(self, runtime.home.path, known))
            await runtime.offload(lambda: survey.refresh(everything=True))
            await save_baseline(runtime, bound, self, survey)
