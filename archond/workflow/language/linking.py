"""Checking a workflow file, and gathering the commands, scripts and workflows that it names."""

from collections.abc import Iterator
from pathlib import Path

from msgspec import Struct, field

from archond.config.files import MAX_FILE_BYTES
from archond.errors import ArchonError, Invalid
from archond.model.plan import Snapshot
from archond.model.pointer import KeyPath
from archond.model.values import digest
from archond.workflow.language.bundle import Linked, freeze
from archond.workflow.language.checks import check_workflow
from archond.workflow.language.discovery import Catalog, WorkflowFile
from archond.workflow.language.inputs import check_given
from archond.workflow.language.parsing import parse_workflow
from archond.workflow.language.problems import Problems
from archond.workflow.language.schema import Call, Command, Loop, Script, walk

MAX_NESTING = {"include": 3, "workflow": 5}
_MAX_CHAIN = 50
_RUNTIMES = {".ts": "bun", ".js": "bun", ".py": "uv"}


class Unit(Struct, eq=False):
    """One file and what came of reading it. `linked` is None if it holds no workflow at all."""

    file: WorkflowFile
    problems: Problems
    linked: Linked | None = None
    called: list["Unit"] = []
    folders: dict[str, Path] = {}
    """The folders to freeze with it, by their name in the snapshot."""
    nesting: dict[str, int] = field(default_factory=lambda: dict.fromkeys(MAX_NESTING, 0))

    def closure(self) -> list["Unit"]:
        """This unit and every one that it needs."""
        units = [self]
        for unit in units:
            units.extend(other for other in unit.called if other not in units)
        return units


class Linker:
    def __init__(self, catalog: Catalog) -> None:
        self.catalog = catalog
        self._units: dict[Path, Unit] = {}
        self._chain: list[Unit] = []

    def unit(self, file: WorkflowFile) -> Unit:
        if file.path not in self._units:
            problems = Problems(str(file.path), file.document.text, file.document.data)
            unit = self._units[file.path] = Unit(file, problems)
            self._chain.append(unit)
            self._read(unit)
            self._chain.pop()
        return self._units[file.path]

    def freeze(self, unit: Unit) -> Snapshot:
        """The snapshot of a unit that has no errors."""
        units = unit.closure()
        folders = {name: folder for each in units for name, folder in each.folders.items()}
        workflows = {each.file.name: each.linked for each in units if each.linked}
        return freeze(workflows, dict(self._contents(folders)))

    def _contents(self, folders: dict[str, Path]) -> Iterator[tuple[str, bytes]]:
        size = 0
        for name, folder in folders.items():
            for path in self.catalog.tree(folder):
                try:
                    size += self.catalog.stamps.note(path).stat().st_size
                    if size > MAX_FILE_BYTES:
                        problem = f"The scripts in {folder} exceed {MAX_FILE_BYTES >> 20} MiB"
                        raise Invalid(problem, hint="keep data elsewhere: each run freezes a copy")
                    yield f"{name}/{path.relative_to(folder)}", path.read_bytes()
                except OSError as error:
                    raise Invalid(f"Can't read {path}: {error.strerror}") from error

    def _read(self, unit: Unit) -> None:
        file, problems = unit.file, unit.problems
        if file.document.problem:
            problems.found.append(file.document.problem)
            return
        if (workflow := parse_workflow(file.document.data, problems)) is None:
            return
        for other in self.catalog.namesakes(file):
            problems.error(("name",), f"{other.path} is also called {file.name!r}", "rename one")
        check_workflow(workflow, problems)
        linked = unit.linked = Linked(workflow, pack=_keep(unit, file.pack) if file.pack else None)
        for place, node in walk(workflow.nodes):
            place = (*place, node.kind)
            try:
                match node:
                    case Command(command=name):
                        linked.commands[name] = self.catalog.command(name.strip(), file)
                    case Loop(loop=loop) if name := loop.command or "":
                        place = (*place, "command")
                        linked.commands[name] = self.catalog.command(name.strip(), file)
                    case Script() if node.name:
                        linked.scripts[node.name] = self._script(unit, node.name, node.runtime)
                    case Call():
                        linked.calls[node.target] = self._call(unit, node, place)
            except ArchonError as error:
                problems.error(place, error.message, error.hint)

    def _script(self, unit: Unit, name: str, runtime: str) -> str:
        folder, path = self.catalog.script(name, unit.file)
        if (needed := _RUNTIMES[path.suffix]) != runtime:
            raise Invalid(f"{runtime} can't run {path.name}", hint=f"write `runtime: {needed}`")
        return f"{_keep(unit, folder)}/{path.relative_to(folder)}"

    def _call(self, unit: Unit, node: Call, place: KeyPath) -> str:
        file = self.catalog.find(node.target.strip())
        names = [each.file.name for each in self._chain]
        if file.name in names or len(names) > _MAX_CHAIN:
            chain = " → ".join([*names, file.name])
            raise Invalid(
                f"workflows call each other without end: {chain}", hint="use a loop_group"
            )
        called = self.unit(file)
        if errors := called.problems.at("error"):
            raise Invalid(f"workflow {file.name!r} has errors", hint=f"fix {errors[0]}")
        assert called.linked is not None
        unit.called.append(called)
        _check_budget(unit, called, node, place)
        for kind, limit in MAX_NESTING.items():
            depth = called.nesting[kind] + (kind == node.kind)
            if depth > limit:
                raise Invalid(f"`{kind}` is nested more than {limit} deep", hint="flatten it")
            if kind == node.kind or kind == "workflow":
                unit.nesting[kind] = max(unit.nesting[kind], depth)
        item = [node.fan_out.as_] if node.fan_out and node.fan_out.as_ else []
        check_given(called.linked.workflow, [*node.with_, *item])
        return file.name


def _check_budget(caller: Unit, called: Unit, node: Call, place: KeyPath) -> None:
    """A budget covers a run with its children, so it can't belong to a block."""
    assert called.linked is not None
    if node.kind == "include" and called.linked.workflow.budget.max_spend_usd:
        problem = "an included block can't have its own `budget`"
        caller.problems.add("refusal", place, problem, "start it with `workflow`")


def _keep(unit: Unit, folder: Path) -> str:
    """Have a folder frozen with the unit, and give its name in the snapshot."""
    name = f"{digest(str(folder))[:8]}/{folder.name}"
    unit.folders[name] = folder
    return name
