"""The real engine and real processes, with the journal's part played by a dictionary."""

import textwrap

import msgspec
import trio
from msgspec.structs import replace

from archond import clock
from archond.config.home import Home
from archond.keeper.links import own_keeper
from archond.keeper.processes import Processes
from archond.model.base import new_id
from archond.model.binding import Launch
from archond.model.pause import Answer
from archond.model.run import Run
from archond.model.step import Step
from archond.model.values import as_value
from archond.workflow.engine.execute import execute_workflow
from archond.workflow.engine.ledger import ClaimedRun
from archond.workflow.engine.outputs import read_whole
from archond.workflow.engine.transcript import read_rows
from archond.workflow.language.linking import Linker
from archond.workflow.needs import advise
from archond.workflow.preparation import open_catalog, prepare


class Workshop:
    """A scratch project and home."""

    def __init__(self, folder):
        self.project = folder / "project"
        self.project.mkdir()
        self.home = Home(folder / "home")
        self.home.create()

    def write(self, path, text):
        file = self.project / path
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text(textwrap.dedent(text))
        return file

    def workflow(self, body, name="main"):
        """`body` is YAML without a name and description, or a list of nodes."""
        if not isinstance(body, str):
            body = "nodes: " + msgspec.json.encode(body).decode()
        text = f"name: {name}\ndescription: A test.\n{textwrap.dedent(body).lstrip()}"
        return self.write(f".archon/workflows/{name}.yaml", text)

    def problems(self, body=None, name="main"):
        if body is not None:
            self.workflow(body, name)
        linker = Linker(open_catalog(self.home, str(self.project)))
        unit = linker.unit(linker.catalog.find(name))
        return unit.problems.found + advise(unit, self.project)

    def prepare(self, name="main", inputs=None, event_inputs=None, command=None, **options):
        launch = Launch(str(self.project), name, _values(inputs), command=command)
        return prepare(
            self.home, launch, run_id=new_id(), event_inputs=_values(event_inputs), **options
        )

    def admit(self, body=None, **options):
        if body is not None:
            self.workflow(body)
        return TrialRun(self.home, *self.prepare(**options))

    async def run(self, body=None, **options):
        return await self.admit(body, **options).go()

    def lines(self, name):
        return (self.project / name).read_text().split()


def _values(inputs):
    return {name: as_value(value) for name, value in (inputs or {}).items()}


class TrialRun:
    def __init__(self, home, plan, snapshot, run_id=None, parent_id=None):
        self.home, self.snapshot = home, snapshot
        self.run = Run(
            id=run_id or new_id(),
            status="running",
            user_id="tester",
            plan=plan,
            home="home",
            resource="resource",
            parent_id=parent_id,
            started_at=clock.now(),
            last_activity_at=clock.now(),
        )
        self.steps, self.durable, self.children = {}, {}, {}
        self.commits = self.executions = 0
        self.ending = self.pause = None
        self.stopping = trio.Event()

    def note(self, step):
        self.steps[step.path] = msgspec.json.decode(msgspec.json.encode(step), type=Step)

    def tell(self, path, text):
        pass

    async def commit(self):
        await trio.lowlevel.checkpoint()
        self.commits += 1
        self.durable = dict(self.steps)

    async def run_child(self, key, child_id, plan):
        if key not in self.children:
            self.children[key] = TrialRun(self.home, plan, self.snapshot, child_id, self.run.id)
        child = self.children[key]
        child.stopping = self.stopping
        is_ready = child.pause and (child.pause.ready_at or "never") <= clock.now()
        if child.ending is None or child.status == "failed" or is_ready:
            await child.go()
        return child.run.id, child.ending

    async def steps_below(self):
        below = {child.run.id: list(child.steps.values()) for child in self.children.values()}
        for child in self.children.values():
            below |= await child.steps_below()
        return below

    async def go(self):
        self.executions += 1
        run = replace(self.run, pause=self.pause, execution=self.executions)
        async with own_keeper() as keeper:
            processes = Processes(keeper, run.execution_name, run.id)
            given = self.snapshot, dict(self.steps), self, processes, self.stopping
            try:
                self.ending = await execute_workflow(ClaimedRun(self.home, run, *given))
            finally:
                processes.release()
        self.pause = self.ending.pause
        return self

    def reply(self, *choices, text=""):
        answer = Answer(clock.now(), "cli", list(choices), text)
        self.pause = self.pause.answered(answer, None)

    async def answer(self, *choices, text=""):
        self.reply(*choices, text=text)
        return await self.go()

    @property
    def status(self):
        return self.ending.status

    @property
    def states(self):
        return {path: step.state for path, step in self.steps.items()}

    @property
    def rows(self):
        rows, offset = [], 0
        while (more := read_rows(self.run.transcript_path, offset))[1] > offset:
            rows, offset = rows + more[0], more[1]
        return rows

    def output(self, path):
        assert self.steps[path].state == "completed", self.steps[path].error
        return read_whole(self.steps[path].result)

    def error(self, path):
        assert self.steps[path].state == "failed", self.steps[path]
        return self.steps[path].error
