"""Where the console listens, and the address by which people reach it."""

import ipaddress
from urllib.parse import urlsplit

from archond.config.home import Home
from archond.config.settings import read_settings
from archond.config.variables import variable
from archond.errors import ConfigError


def console_address(home: Home) -> tuple[str, int]:
    """HOST and PORT, else config.yaml."""
    console = read_settings(home).console
    named_host, port = variable(home, "HOST"), variable(home, "PORT") or str(console.port)
    if not (port.isascii() and port.isdigit() and len(port) <= 5 and int(port) <= 65535):
        raise ConfigError(f"PORT is {port!r}", hint="give a number from 0 to 65535")
    host = named_host or console.host
    if not (console.allow_remote or is_loopback(host)):
        raise ConfigError(
            f"{'HOST' if named_host else 'console.host'} is {host!r}, which would open the console"
            " beyond this machine",
            hint=f"use 127.0.0.1, or set `console: {{allowRemote: true}}` in {home.settings}",
        )
    return host, int(port)


def console_prefix(home: Home) -> str:
    """The path under which a proxy publishes the console: empty, or like `/archond`."""
    return urlsplit(read_settings(home).public_url or "").path


def console_url(home: Home, open_at: str | None, *, local: bool = False) -> str:
    """The address to give a person. `open_at` is where the console listens, if it does."""
    if not local and (public_url := read_settings(home).public_url):
        return public_url
    if open_at is None:
        host, port = console_address(home)
        open_at = f"http://{f'[{host}]' if ':' in host else host}:{port}"
    open_at = open_at.replace("//0.0.0.0:", "//127.0.0.1:").replace("//[::]:", "//[::1]:")
    return open_at + console_prefix(home)


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"
