"""The chat plugins that a home can run: the shipped ones, and those with an install receipt."""

from pathlib import Path
from typing import Annotated, Literal

from msgspec import Meta

from archond import __version__
from archond.config.chat_platforms import PLATFORMS, Platform
from archond.config.files import read_json
from archond.config.home import Home
from archond.errors import ConfigError
from archond.model.base import Name, Record, View
from archond.notices.protocol import Allowlist, Descriptor
from archond.system import program

_WORDS = r"[a-z0-9]+(-[a-z0-9]+)*\Z"


class PluginManifest(View, frozen=True):
    schema_version: Literal[1]
    kind: Literal["chat"]
    name: Annotated[str, Meta(pattern=f"^{_WORDS}")]
    description: Annotated[str, Meta(min_length=1)]
    executable: Annotated[str, Meta(pattern=f"^archon-chat-{_WORDS}")]


class InstalledFile(View, frozen=True):
    path: Annotated[str, Meta(pattern=r"^(?!\.\.?\Z)[^/\\\x00]+\Z")]
    """A bare name, so that removing a plugin can delete nothing outside `plugins/`."""
    sha256: str


class InstallReceipt(View, frozen=True):
    schema_version: Literal[1]
    id: Name
    manifest: PluginManifest
    tag: str
    commit: str
    installed_at: str
    files: list[InstalledFile]
    descriptor: Descriptor

    def __post_init__(self) -> None:
        if self.manifest.executable not in (file.path for file in self.files):
            raise ValueError("`files` does not list the plugin's executable")


class _AnyManifest(View, frozen=True):
    kind: str


class _AnyReceipt(View, frozen=True):
    manifest: _AnyManifest


class PluginProgram(Record, frozen=True):
    descriptor: Descriptor
    argv: list[str]
    receipt: InstallReceipt | None = None
    """None for a shipped plugin."""


def _shipped(name: str, platform: Platform) -> Descriptor:
    return Descriptor(
        protocol="archon-chat/1",
        id=name,
        display_name=platform.display_name,
        version=__version__,
        capabilities={
            "defaultWorkflowDispatch": "background",
            **dict.fromkeys(("attentionNotices", *platform.capabilities), True),
        },
        policy={"workspaceRetention": "retain"},
        allowlist=Allowlist(platform.allowlist) if platform.allowlist else None,
    )


SHIPPED = {name: _shipped(name, platform) for name, platform in PLATFORMS.items()}


def receipt_path(home: Home, plugin_id: str) -> Path:
    return home.plugins / "installed" / plugin_id / "receipt.json"


def read_receipts(home: Home) -> dict[str, InstallReceipt | ConfigError]:
    """Each chat plugin's receipt by its id, or why it can't be used. Other kinds are Archon's."""
    root = home.plugins / "installed"
    receipts: dict[str, InstallReceipt | ConfigError] = {}
    for path in sorted(root.rglob("receipt.json")):
        plugin_id = path.parent.relative_to(root).as_posix()
        try:
            if read_json(path, _AnyReceipt).manifest.kind == "chat":
                receipts[plugin_id] = read_json(path, InstallReceipt)
        except ConfigError as error:
            receipts[plugin_id] = error
    return receipts


_FOR_MAIL = "for e-mail, give the platform `apprise` and a variable that holds a mailtos:// URL"


def find_plugin(home: Home, platform: str) -> PluginProgram:
    """The plugin that delivers a platform's notices. An installed one replaces a shipped one."""
    receipts = read_receipts(home).values()
    found = [r for r in receipts if isinstance(r, InstallReceipt) and r.descriptor.id == platform]
    match found:
        case [] if platform in SHIPPED:
            return PluginProgram(SHIPPED[platform], [*program.command(), "plugin", "run", platform])
        case []:
            is_mail = "mail" in platform or platform == "smtp"
            hint = _FOR_MAIL if is_mail else "archon plugin list"
            raise ConfigError(f"No plugin is installed for {platform!r}", hint=hint)
        case [receipt] if receipt.descriptor.takes_notices:
            argv = [str(home.plugins / receipt.manifest.executable)]
            return PluginProgram(receipt.descriptor, argv, receipt)
        case [receipt]:
            raise ConfigError(f"The plugin {receipt.id} lacks the attentionNotices capability")
    raise ConfigError(
        f"{' and '.join(receipt.id for receipt in found)} are each installed for {platform!r}",
        hint="keep one, with archon plugin remove",
    )
