"""Finding workflows, commands and scripts: the project's first, then the home's."""

import os
from collections.abc import Iterator
from pathlib import Path

from archond.config.files import read_text, until_changed, version_of
from archond.errors import ConfigError, Invalid, NotFound
from archond.model.base import Record
from archond.workflow.language.problems import Problem, suggest

_YAML = (".yaml", ".yml")
_SCRIPTS = (".ts", ".js", ".py")
SKIPPED_FOLDERS = ("node_modules", "__pycache__", ".git", ".venv")


class Stamps:
    """Every path that a result was made from, so that a few stat calls tell if it still holds."""

    def __init__(self) -> None:
        self._seen: dict[str, object] = {}

    def note(self, path: Path) -> Path:
        """Call it before reading: an edit in between then shows as a change."""
        self._seen.setdefault(str(path), version_of(path))
        return path

    def changed(self) -> bool:
        return any(version_of(path) != version for path, version in self._seen.items())


class YamlFile(Record, frozen=True):
    text: str = ""
    data: object = None
    problem: Problem | None = None


class WorkflowFile(Record, frozen=True):
    path: Path
    scope: str
    document: YamlFile
    pack: Path | None = None
    """Set for a packaged workflow, which sees only its own commands and scripts."""

    @property
    def name(self) -> str:
        """The file's stem stands in for a name that can't be read, so that it can be asked for."""
        data = self.document.data
        name = data.get("name") if isinstance(data, dict) else None
        return name if isinstance(name, str) and name else self.path.stem


@until_changed
def _read_document(path: Path) -> YamlFile:
    from archond.config.yaml import YamlError, parse_yaml

    try:
        text = read_text(path)
        return YamlFile(text, parse_yaml(text, where=str(path)))
    except YamlError as error:
        return YamlFile(problem=Problem("error", str(path), error.line, error.problem, error.hint))
    except ConfigError as error:
        return YamlFile(problem=Problem("error", str(path), 1, error.message, error.hint))


def _has_entries(folder: Path) -> bool:
    try:
        return any(folder.iterdir())
    except OSError:
        return os.access(folder, os.F_OK)


class Catalog:
    """What a folder's project and the home offer, as of now."""

    def __init__(self, home: Path, folder: Path) -> None:
        self.stamps = Stamps()
        self.project = self._project_of(folder)
        self._scopes = {"project": self.project / ".archon", "home": home}
        self.more_commands: list[Path] = []
        ours = list(self._workflows_in("project"))
        taken = {file.path.name for file in ours}
        theirs = (file for file in self._workflows_in("home") if file.path.name not in taken)
        self.files = [*ours, *theirs]
        self._by_name: dict[str, list[WorkflowFile]] = {}
        for file in self.files:
            self._by_name.setdefault(file.name, []).append(file)

    def namesakes(self, file: WorkflowFile) -> list[WorkflowFile]:
        return [other for other in self._by_name.get(file.name, []) if other is not file]

    def find(self, name: str) -> WorkflowFile:
        """By exact name, then in any letter case, then by its ending, then by any part of it."""
        wanted = name.lower()
        for fits in (
            lambda known: known == name,
            lambda known: known.lower() == wanted,
            lambda known: known.lower().endswith(f"-{wanted}"),
            lambda known: wanted in known.lower(),
        ):
            matches = sorted(filter(fits, self._by_name))
            if len(matches) == 1:
                return self._by_name[matches[0]][0]
            if matches:
                hint = f"write one of {', '.join(matches)}"
                raise Invalid(f"More than one workflow matches {name!r}", hint=hint)
        hint = f"add it to {self._scopes['project'] / 'workflows'}"
        if wanted.startswith("archon-"):
            hint = (
                "archond bundles none of Archon's: copy it from .archon/workflows/defaults in "
                "github.com/coleam00/Archon, and what it names from .archon/commands/defaults, to "
                f"workflows and commands in {self._scopes['project']} or {self._scopes['home']}"
            )
        if unread := next(
            (each.document.problem for each in self.files if each.document.problem), None
        ):
            hint = f"it may be in a file that can't be read: {unread}"
        raise NotFound(f"There is no workflow {name!r}", hint=suggest(name, self._by_name, hint))

    def command(self, name: str, user: WorkflowFile) -> str:
        folders = self._folders("commands", user) + ([] if user.pack else self.more_commands)
        _, path = self._named("command", name, folders, (".md",))
        text = read_text(self.stamps.note(path))
        if not text.strip():
            raise Invalid(f"{path} is empty", hint="write the prompt in it")
        return text

    def script(self, name: str, user: WorkflowFile) -> tuple[Path, Path]:
        """The folder that a script needs around it, and the script."""
        shared = [user.pack / ".shared" / "scripts"] if user.pack else []
        folder, path = self._named(
            "script", name, self._folders("scripts", user) + shared, _SCRIPTS
        )
        return user.pack or folder, path

    def tree(self, folder: Path, depth: int = 16) -> Iterator[Path]:
        """The files in a folder, and in those up to `depth` below it."""
        try:
            entries = sorted((path, path.is_file()) for path in self.stamps.note(folder).iterdir())
        except OSError:
            return
        for path, is_file in entries:
            if is_file:
                yield path
            elif depth and path.name not in SKIPPED_FOLDERS:
                yield from self.tree(path, depth - 1)

    def _project_of(self, folder: Path) -> Path:
        """The nearest folder with `.archon`, looking no higher than the repository's top.

        An empty one does not count: the sandbox leaves those, to keep an agent from making one.
        """
        nearest = None
        for candidate in (folder, *folder.parents):
            if _has_entries(self.stamps.note(candidate / ".archon")):
                if candidate == folder:
                    break
                nearest = nearest or candidate
            if os.access(candidate / ".git", os.F_OK):
                return nearest or candidate
        return folder

    def _workflows_in(self, scope: str) -> Iterator[WorkflowFile]:
        top = self._scopes[scope] / "workflows"
        for path in self.tree(top, depth=2):
            parts = path.relative_to(top).parts
            if path.suffix in _YAML and not any(part.startswith(".") for part in parts):
                pack = top / parts[0] if len(parts) == 3 else None
                yield WorkflowFile(path, scope, _read_document(self.stamps.note(path)), pack)

    def _folders(self, kind: str, user: WorkflowFile) -> list[Path]:
        if user.pack:
            return [user.path.parent / kind]
        return [scope / kind for scope in self._scopes.values()]

    def _named(
        self, what: str, name: str, folders: list[Path], suffixes: tuple[str, ...]
    ) -> tuple[Path, Path]:
        known = []
        for folder in folders:
            paths = [path for path in self.tree(folder, depth=1) if path.suffix in suffixes]
            found = sorted((p for p in paths if p.stem == name), key=lambda p: len(p.parts))
            if len(found) > 1 and what == "script":
                raise Invalid(f"{found[0]} and {found[1]} have one name", hint="rename one")
            if found:
                return folder, found[0]
            known += [path.stem for path in paths]
        hint = suggest(name, known, f"add it to {folders[0]}, and name it without folder or ending")
        raise NotFound(f"There is no {what} {name!r}", hint=hint)
