"""Adding and removing chat plugins, in the layout and with the receipts that Archon uses."""

import hashlib
import shutil
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory

import msgspec

from archond import clock
from archond.config.files import read_json, write_atomically
from archond.config.home import Home
from archond.errors import ConfigError, Conflict, Invalid, NotFound
from archond.notices.plugins import (
    SHIPPED,
    InstalledFile,
    InstallReceipt,
    PluginManifest,
    read_receipts,
    receipt_path,
)
from archond.notices.protocol import Descriptor

MANIFEST_FILE = "archon-plugin.json"


async def install(home: Home, path: Path) -> InstallReceipt:
    """Copy in an executable, given itself or its manifest's folder. A second time updates it."""
    from archond.notices.process import describe

    manifest = read_json(path / MANIFEST_FILE, PluginManifest) if path.is_dir() else None
    executable_file = path / manifest.executable if manifest else path
    if not executable_file.is_file():
        raise Invalid(
            f"There is no file {executable_file}",
            hint=f"give a plugin's executable, or a folder with it and {MANIFEST_FILE}",
        )
    try:
        home.plugins.mkdir(mode=0o700, parents=True, exist_ok=True)
        with TemporaryDirectory(dir=home.plugins) as staging:
            # The copy is what gets asked, so a plugin that needs files beside it fails now.
            staged = Path(shutil.copyfile(executable_file, Path(staging, executable_file.name)))
            staged.chmod(0o700)
            descriptor = await describe(home, staged)
            receipt = _receipt(manifest or _manifest_for(descriptor), descriptor, staged)
            _check_free(home, receipt)
            written = receipt_path(home, receipt.id)
            written.parent.mkdir(parents=True, exist_ok=True)
            # The receipt goes first: after a crash here, adding again finds the name its own.
            write_atomically(written, msgspec.json.format(msgspec.json.encode(receipt)).decode())
            staged.replace(home.plugins / receipt.manifest.executable)
    except OSError as error:
        raise ConfigError(f"Can't install {executable_file}: {error}") from error
    return receipt


def uninstall(home: Home, name: str) -> str:
    """Remove a plugin by its id or its platform, and give its id."""
    for plugin_id, receipt in read_receipts(home).items():
        readable = receipt if isinstance(receipt, InstallReceipt) else None
        if name == plugin_id or (readable and name == readable.descriptor.id):
            try:
                for file in readable.files if readable else ():
                    (home.plugins / file.path).unlink(missing_ok=True)
                receipt_path(home, plugin_id).unlink()
            except OSError as error:
                raise ConfigError(f"Can't remove {error.filename}: {error.strerror}") from error
            with suppress(OSError):
                receipt_path(home, plugin_id).parent.rmdir()
            return plugin_id
    if name in SHIPPED:
        raise Invalid(f"{name} is part of archon", hint="it runs only while a route names it")
    raise NotFound(f"No chat plugin {name!r} is installed", hint="archon plugin list")


def _manifest_for(descriptor: Descriptor) -> PluginManifest:
    name = descriptor.id
    return PluginManifest(1, "chat", name, descriptor.display_name, f"archon-chat-{name}")


def _receipt(manifest: PluginManifest, descriptor: Descriptor, executable: Path) -> InstallReceipt:
    with executable.open("rb") as file:
        digest = hashlib.file_digest(file, "sha256").hexdigest()
    return InstallReceipt(
        schema_version=1,
        id=f"local/{manifest.name}",
        manifest=manifest,
        tag=descriptor.version,
        # Archon wants a commit, and a local file has only its content to be known by.
        commit=digest[:40],
        installed_at=clock.now(),
        files=[InstalledFile(manifest.executable, digest)],
        descriptor=descriptor,
    )


def _check_free(home: Home, new: InstallReceipt) -> None:
    receipts = read_receipts(home)
    for plugin_id, other in receipts.items():
        same = isinstance(other, InstallReceipt) and other.descriptor.id == new.descriptor.id
        if same and plugin_id != new.id:
            raise Conflict(
                f"{plugin_id} is already installed for {new.descriptor.id!r}",
                hint=f"archon plugin remove {plugin_id}",
            )
    target, earlier = home.plugins / new.manifest.executable, receipts.get(new.id)
    ours = isinstance(earlier, InstallReceipt) and earlier.manifest.executable == target.name
    if target.exists() and not ours:
        raise Conflict(f"{target} exists and is not this plugin's", hint="move it away")
