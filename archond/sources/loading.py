"""The file that ARCHON_WEBHOOK_SOURCES names, and the modules that it lists."""

import importlib
import importlib.util
import re
import sys
from collections.abc import Callable
from pathlib import Path
from types import ModuleType
from typing import Literal, cast

from msgspec import Raw

from archond.config.files import read_json
from archond.config.home import Home
from archond.errors import ArchonError, ConfigError
from archond.model.base import Strict
from archond.sources.interface import SourceContext, WebhookSource

ENTRY_POINT_GROUP = "archond.sources"

_BUILT_IN = {
    "github": "archond.sources.github",
    "standard-webhooks": "archond.sources.standard_webhooks",
}
_MODULE_FORMS = (
    "use github, standard-webhooks, the absolute path of a .py file, "
    f"or the name of an entry point in the group {ENTRY_POINT_GROUP}"
)

_Factory = Callable[[SourceContext], WebhookSource]


class _Entry(Strict, frozen=True):
    source_instance_id: str
    module: str
    config: Raw = Raw(b"{}")

    def __post_init__(self) -> None:
        if not re.fullmatch(r"[A-Za-z0-9][A-Za-z0-9._-]{0,199}", self.source_instance_id):
            raise ValueError("sourceInstanceId may hold only letters, digits, '.', '_' and '-'")


class _SourcesFile(Strict, frozen=True):
    version: Literal[1]
    sources: list[_Entry]


def load_sources(home: Home, path: Path) -> dict[str, WebhookSource]:
    sources: dict[str, WebhookSource] = {}
    for entry in read_json(path, _SourcesFile).sources:
        source_id = entry.source_instance_id
        where = f"{path}: source {source_id!r}"
        if source_id in sources:
            raise ConfigError(f"{where} is defined twice", hint="rename one")
        context = SourceContext(source_id, entry.config, home, str(path))
        try:
            sources[source_id] = _factory(entry.module, where)(context)
        except ArchonError:
            raise
        except Exception as error:
            raise ConfigError(f"{where}: {entry.module} failed to load: {error!r}") from error
    return sources


def _factory(module: str, where: str) -> _Factory:
    if name := _built_in(module):
        found: object = importlib.import_module(_BUILT_IN[name])
    elif module.endswith(".py") and Path(module).is_absolute():
        found = _import_file(Path(module))
    else:
        from importlib.metadata import entry_points

        points = entry_points(group=ENTRY_POINT_GROUP, name=module)
        if not points:
            raise ConfigError(f"{where}: can't load the module {module!r}", hint=_MODULE_FORMS)
        found = points[module].load()
    return cast(_Factory, getattr(found, "create_source", found))


def _built_in(module: str) -> str | None:
    """Archon's JavaScript is never run, but the path of its bundle says which source is meant."""
    if not module.endswith(".mjs"):
        return module if module in _BUILT_IN else None
    path = Path(module)
    label = path.parent.name if path.stem == "source-plugin" else path.stem
    name = label.removesuffix("-source-plugin")
    return name if name in _BUILT_IN else None


def _import_file(path: Path) -> ModuleType:
    spec = importlib.util.spec_from_file_location(f"archond_source_{path.stem}", path)
    assert spec and spec.loader
    module = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    if not hasattr(module, "create_source"):
        raise ConfigError(f"{path} has no function create_source")
    return module
