"""Installing, listing and removing chat plugins. Only the operator chooses what programs run."""

from pathlib import Path

from archond.errors import ConfigError
from archond.journal.routes import ROUTES_CHANGED
from archond.model.base import View
from archond.notices import installation
from archond.notices.plugins import SHIPPED, InstallReceipt, read_receipts
from archond.notices.protocol import Descriptor
from archond.operations.base import Context, Nothing, operation


class AddPlugin(View, frozen=True):
    path: str


class NamedPlugin(View, frozen=True):
    name: str
    """Its id, or its platform."""


class PluginView(View, frozen=True):
    id: str
    platform: str | None = None
    version: str | None = None
    allowlist: str | None = None
    """The variable that lists who may press its buttons."""
    note: str | None = None


@operation("plugin.add", "operator")
async def add_plugin(context: Context, request: AddPlugin) -> PluginView:
    """Install a plugin from this machine, or update it. This needs trio."""
    receipt = await installation.install(context.runtime.home, Path(request.path))
    context.runtime.publish([ROUTES_CHANGED])
    return _installed(receipt.id, receipt)


@operation("plugin.remove", "operator")
async def remove_plugin(context: Context, request: NamedPlugin) -> NamedPlugin:
    """Remove an installed plugin. Its routes stay, and keep what they are owed."""
    removed = installation.uninstall(context.runtime.home, request.name)
    context.runtime.publish([ROUTES_CHANGED])
    return NamedPlugin(removed)


@operation("plugin.list", "operator")
async def list_plugins(context: Context, request: Nothing) -> list[PluginView]:
    """The shipped plugins that no installed one replaces, and the installed ones."""
    installed = [_installed(*each) for each in read_receipts(context.runtime.home).items()]
    replaced = {plugin.platform for plugin in installed}
    shipped = [_view(name, SHIPPED[name], "shipped") for name in SHIPPED if name not in replaced]
    return shipped + installed


def _installed(plugin_id: str, receipt: InstallReceipt | ConfigError) -> PluginView:
    if isinstance(receipt, ConfigError):
        return PluginView(plugin_id, note=str(receipt))
    descriptor = receipt.descriptor
    return _view(plugin_id, descriptor, None if descriptor.takes_notices else "takes no notices")


def _view(plugin_id: str, plugin: Descriptor, note: str | None) -> PluginView:
    return PluginView(plugin_id, plugin.id, plugin.version, plugin.allowlist_variable, note)
